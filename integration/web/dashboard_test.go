package web_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

const (
	markup      = `"><i id=leak>x</i><script>window.leak=1</script>&amp;`
	awkwardName = markup + "\x1b[2J\r\n\x00\u202e\xff/../?#"
	awkwardErr  = "said " + markup + "\x07\u202e\nsecond line"
)

func TestDashboard(t *testing.T) {
	chromium := findChromium(t)
	s := newSite(t, harness.New(t, harness.Options{}), admin.Options{})
	tab := newBrowser(t, chromium, s)

	s.queue(t, "first")
	tab.open("/queues/first/tenants")
	tab.fill("[name=token]", "not the token")
	tab.click("#signin")
	tab.sees("[role=alert]", "does not open")
	tab.signIn()
	tab.sees("h1", "Tenants")
	tab.await("document.cookie === ''", "true")

	for name, test := range map[string]func(*testing.T, *browser, *admin.Queue){
		"overview": overviewIsLive, "tenant": tenantIsPausedLimitedAndDeleted, "dead": deadLettersAreRepaired, "job": jobsAreRunAndCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			q := s.queue(t, name)
			b := tab.in(t)
			b.open("/")
			b.click(`a[href="queues/` + name + `/"]`)
			test(t, b, q)
		})
	}
	t.Run("layout", func(t *testing.T) { pagesFitAndFollowTheColourScheme(t, tab.in(t), s) })

	tab.click("#signout")
	tab.sees("h1", "Sign in")
}

func (b *browser) seesNoLeak() {
	b.t.Helper()
	b.await(`window.leak === undefined && !/[\0\x07\x1b\u202e]/.test(document.body.textContent)`, "true")
}

// hold is a handler that runs until it is cancelled, or the test ends.
func hold(t *testing.T) consumer.Handler {
	return func(ctx context.Context, _ *consumer.Job) error {
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return nil
	}
}

func overviewIsLive(t *testing.T, b *browser, q *admin.Queue) {
	b.await("document.querySelectorAll('#map .node').length + '/' + document.querySelectorAll('#map .shard').length", "3/"+strconv.Itoa(q.Shards()))
	b.await("window.unmoved = true", "true")
	job := fairshard.Job{Tenant: awkwardName}
	enqueue(t, q, job, job, job)
	b.sees("#waiting", "3")
	b.sees("#alerts", "No consumer")
	b.await("document.querySelectorAll('#charts .line')[3].getBBox().height > 0", "true")

	consume(t, q, 2, hold(t))
	b.sees("#consumers", "2 of 2")
	b.sees("#shares", "100.0%")
	b.sees("#shares", strconv.Quote(awkwardName))
	b.seesNoLeak()
	b.await("window.unmoved", "true")

	b.click("#pause")
	b.sees("#alerts", "The queue is paused")
	b.click("#resume")
	b.sees("#head", "Pause")
}

func tenantIsPausedLimitedAndDeleted(t *testing.T, b *browser, q *admin.Queue) {
	job := fairshard.Job{Tenant: awkwardName}
	enqueue(t, q, job, job, fairshard.Job{Tenant: "bystander"})
	controls := func() fairshard.Controls {
		got, err := q.Controls(t.Context(), awkwardName)
		harness.Must(t, err)
		return got
	}
	b.click(`.tabs [href=tenants]`)
	b.seesNoLeak()
	b.click("#tenants tbody a")
	b.sees("h1", strconv.Quote(awkwardName))
	b.sees("#why", "No consumer")

	b.await("document.querySelector('[name=for]').value = '1h'", "1h")
	b.click("#pause")
	b.sees("#why", "Paused")
	b.seesNoLeak()
	b.fill("[name=weight]", "4")
	b.fill("[name=rate]", "2.5")
	b.click("#policy button")
	b.sees("#effective", "2.5")
	if got := controls(); got.Policy != (tenant.Policy{Weight: 4, Rate: 2.5}) || time.Until(got.Pause.Until).Round(time.Hour) != time.Hour {
		t.Errorf("got %+v", got)
	}
	if b.click("#resume"); controls().Pause.Paused {
		t.Error("the tenant is still paused")
	}

	b.click("#delete-tenant")
	b.sees("h1", "its 2 jobs?")
	b.seesNoLeak()
	b.click("#confirm")
	b.sees("#notice", "2 jobs deleted")
	wantStats(t, q, fairshard.Stats{Waiting: 1})
}

func deadLettersAreRepaired(t *testing.T, b *browser, q *admin.Queue) {
	bury(t, q, 3, fairshard.Job{Tenant: awkwardName, Kind: markup, Payload: []byte(markup)}, awkwardErr)
	bury(t, q, 2, fairshard.Job{Tenant: "acme"}, "mailbox is full")
	b.click(`.tabs [href=dead]`)
	b.sees("#groups tbody tr", "<script>")
	b.seesNoLeak()

	b.fill("#filter [name=tenant]", strconv.Quote(awkwardName))
	b.click("#filter button")
	b.sees("#count", "3 jobs")
	exported := run(b, evaluateAsync(`fetch(document.querySelector("#export").href).then(r => r.text()).then(s => s.trim().split("\n").length)`))
	if exported != 3 {
		t.Errorf("the export has %d lines, want 3", exported)
	}
	b.click("#jobs tbody a")
	b.sees("#error", markup+`\a\u202e`+"\nsecond line")
	b.click("#reveal")
	b.sees("#payload", markup)
	b.seesNoLeak()

	b.click(`.tabs [href=dead]`)
	b.click(`#groups [href^=redrive]`)
	b.sees("h1", "3 jobs?")
	wantStats(t, q, fairshard.Stats{Dead: 5})
	b.click("#confirm")
	b.sees("#notice", "3 jobs made ready")
	b.click("#delete")
	b.sees("h1", "Delete 2 jobs?")
	b.click("#confirm")
	b.sees("#count", "0 jobs")
	wantStats(t, q, fairshard.Stats{Waiting: 3})
}

func jobsAreRunAndCancelled(t *testing.T, b *browser, q *admin.Queue) {
	id := enqueue(t, q, fairshard.Job{Tenant: awkwardName, Delay: time.Hour})[0].ID
	consume(t, q, 1, hold(t))
	b.click(`.tabs [href=jobs]`)
	b.fill("#find input", id)
	b.click("#find button")
	b.sees("#why", "Scheduled")
	b.click("#run")
	b.sees("#state", "running")
	b.seesNoLeak()
	b.click("#cancel")
	b.click("#confirm")
	b.sees("#notice", "1 job cancelled")
	wantStats(t, q, fairshard.Stats{})
}
