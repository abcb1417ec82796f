package web_test

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/tenant"
)

const (
	pages   = "/queues/email/"
	awkward = "<b x=\"1\">&'\x1b[31m\x00\r\n\u202e\xff"
)

// Following every link shows that each page renders, stays under the mount path, and changes nothing.
func TestEveryLinkLeadsToAPageThatShowsTextAsText(t *testing.T) {
	r := newRig(t, web.Options{Path: "/ops/jobs/", ShowPayloads: true})
	_, err := r.admin.Create(t.Context(), `a/b <b x="2">?#%`, 1)
	r.must(err)
	job := fairshard.Job{Tenant: awkward, Kind: awkward, Key: awkward, Payload: []byte(awkward), Headers: map[string]string{awkward: awkward}}
	r.bury(awkward, job, fairshard.Job{})
	r.enqueue(job, job, fairshard.Job{Tenant: "..", ID: awkward, Delay: time.Hour})
	r.must(r.queue.SetPlan(t.Context(), "pro", tenant.Policy{Weight: 2, Rate: tenant.Unlimited}))
	r.must(r.queue.PauseTenant(t.Context(), awkward, time.Time{}))

	links := regexp.MustCompile(`(?:href|src)="([^"]*)"`)
	pending, seen := []*url.URL{{Path: "/ops/jobs/"}}, map[string]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		page := r.want(200, "GET "+pending[0].String(), "")
		if !strings.HasPrefix(page.Header().Get("Content-Type"), "text/html") {
			continue
		}
		page.lacks("<b x", "\x1b", "\x00", "\u202e", "\xff", "ZgotmplZ", " style=")
		if !strings.HasPrefix(page.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has no content security policy", pending[0])
		}
		for _, link := range links.FindAllStringSubmatch(page.Body.String(), -1) {
			next, err := pending[0].Parse(html.UnescapeString(link[1]))
			if r.must(err); next.Host != "" {
				t.Fatalf("%s links away, to %s", pending[0], next)
			}
			if !seen[next.String()] {
				seen[next.String()], pending = true, append(pending, next)
			}
		}
	}
	if len(seen) < 50 {
		t.Errorf("only %d links were found", len(seen))
	}
	r.wantStats(fairshard.Stats{Waiting: 2, Scheduled: 1, Dead: 2})
}

func TestDeleteTakesOnlyWhatWasConfirmed(t *testing.T) {
	r := newRig(t, web.Options{})
	r.enqueue(fairshard.Job{Tenant: "acme"}, fairshard.Job{Tenant: "acme"}, fairshard.Job{Tenant: "globex"})
	r.want(400, "POST "+pages+"delete?tenant=acme", "").has("not confirmed")
	time.Sleep(200 * time.Millisecond) // The cut-off is no more exact than the queue's reading of Redis's clock.
	action := r.want(200, "GET "+pages+"delete?tenant=acme", "").has("Delete 2 jobs?").attribute(`action="([^"]*)"`)
	r.wantStats(fairshard.Stats{Waiting: 3})

	time.Sleep(200 * time.Millisecond)
	r.enqueue(fairshard.Job{Tenant: "acme"})
	next := r.want(303, "POST "+pages+action, "").Header().Get("Location")
	r.want(200, "GET "+pages+next, "").has("2 jobs deleted.")
	r.wantStats(fairshard.Stats{Waiting: 2})
}

func TestAMaximumAgeIsSetOnlyOnceConfirmed(t *testing.T) {
	r := newRig(t, web.Options{})
	r.bury("broken", fairshard.Job{}, fairshard.Job{})
	r.redis.SetTime(time.Now().Add(2 * time.Hour))
	r.want(400, "POST "+pages+"retention", "dead_max_age=1h").has("not confirmed")
	r.want(200, "GET "+pages+"retention?dead_max_age=3h", "").has("Delete 0 dead letters now")
	action := r.want(200, "GET "+pages+"retention?dead_max_age=1h", "").has("Delete 2 dead letters now").attribute(`action="([^"]*)"`)
	r.want(200, "GET "+pages+"settings", "").has("kept until someone")
	r.want(303, "POST "+pages+action, "")
	r.want(200, "GET "+pages+"settings", "").has("deleted after 1 h")
	action = r.want(200, "GET "+pages+"retention?dead_max_age=0", "").has("Keep dead letters").attribute(`action="([^"]*)"`)
	r.want(303, "POST "+pages+action, "")
	r.want(200, "GET "+pages+"settings", "").has("kept until someone")
}

func TestDeletingAQueueNeedsItsName(t *testing.T) {
	r := newRig(t, web.Options{})
	r.enqueue(fairshard.Job{})
	action := r.want(200, "GET "+pages+"delete-queue", "").has("and its 1 job?").attribute(`action="([^"]*)"`)
	r.want(400, "POST "+pages+action, "name=emial")
	r.wantStats(fairshard.Stats{Waiting: 1})
	r.want(303, "POST "+pages+action, "name=email")
	r.want(404, "GET "+pages, "")
	r.want(200, "GET /", "").has("no queue here")
}

func TestPolicyFormKeepsWhatItShows(t *testing.T) {
	r := newRig(t, web.Options{})
	want := tenant.Policy{Weight: 3, MaxConcurrency: tenant.Unlimited, Rate: 0.25, MaxBacklog: 5_000_000}
	r.must(r.queue.SetPolicy(t.Context(), "acme", want))
	fields := url.Values{}
	page := r.want(200, "GET "+pages+"tenant?tenant=acme", "").Body.String()
	for _, input := range regexp.MustCompile(`<input name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		fields.Set(input[1], input[2])
	}
	fields.Set("burst", " 7 ")
	r.want(303, "POST "+pages+"policy?tenant=acme", fields.Encode())
	r.want(400, "POST "+pages+"policy?tenant=acme", "rate=1,5").has("rate is", "no separators")
	want.Burst = 7
	got, err := r.queue.Controls(t.Context(), "acme")
	if r.must(err); got.Policy != want {
		t.Errorf("got %+v, want %+v", got.Policy, want)
	}
}

func TestListsArePaged(t *testing.T) {
	r := newRig(t, web.Options{})
	receipts := r.enqueue(make([]fairshard.Job, 70)...)
	first := r.want(200, "GET "+pages+"jobs?state=waiting", "").has("70 jobs")
	second := r.want(200, "GET "+pages+first.attribute(`id="next"[^>]*href="([^"]*)"`), "").lacks(`id="next"`)
	for _, receipt := range receipts {
		if strings.Contains(first.Body.String(), receipt.ID) == strings.Contains(second.Body.String(), receipt.ID) {
			t.Fatalf("job %s is not on exactly one page", receipt.ID)
		}
	}

	for i := range 24 {
		_, err := r.admin.Create(t.Context(), fmt.Sprintf("q%02d", i), 1)
		r.must(err)
	}
	more := r.want(200, "GET /", "").has("queues/q22/").lacks("queues/q23/").attribute(`href="(\?from=[^"]*)"`)
	r.want(200, "GET /"+more, "").has("queues/q23/").lacks("queues/q22/")
}
