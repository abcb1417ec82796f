package web_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

var (
	screenshots = flag.String("screenshots", "", "save a picture of each page in this directory")
	traffic     = flag.Duration("traffic", 0, "how long traffic flows before the pictures are taken")
)

// customers are a service's larger tenants, with their jobs a second and the time that one takes.
var customers = []struct {
	name string
	rate float64
	time time.Duration
}{
	{"acme", 50, 240 * time.Millisecond}, {"globex", 70, 90 * time.Millisecond}, {"initech", 14, 400 * time.Millisecond},
	{"northwind", 60, 60 * time.Millisecond}, {"contoso", 30, 110 * time.Millisecond}, {"hooli", 45, 40 * time.Millisecond},
	{"umbrella", 25, 120 * time.Millisecond}, {"tailspin", 20, 50 * time.Millisecond},
}

func webhook(name string, takes time.Duration) fairshard.Job {
	return fairshard.Job{Tenant: name, Kind: "webhook.deliver", Payload: fmt.Appendf(nil, `{"event":"invoice.paid","ms":%d}`, takes.Milliseconds())}
}

func deliver(ctx context.Context, job *consumer.Job) error {
	var ms int
	if _, err := fmt.Sscanf(string(job.Payload), `{"event":"invoice.paid","ms":%d}`, &ms); err != nil {
		return err
	}
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
	case <-ctx.Done():
	}
	if job.Tenant == "hooli" && rand.IntN(3) == 0 {
		return errors.New("endpoint answered 503 Service Unavailable")
	}
	return nil
}

// flow enqueues the customers' jobs, with a flood from one of them part of the way through the given time.
// It goes on until the test ends.
func flow(t *testing.T, q *admin.Queue, length time.Duration) {
	const step = 200 * time.Millisecond
	start := time.Now()
	for range time.Tick(step) {
		along := float64(time.Since(start)) / float64(max(length, step))
		var jobs []fairshard.Job
		for i, c := range customers {
			rate := c.rate * (1 + 0.3*math.Sin(9*along+float64(i)))
			if i == 0 {
				offset := (along - 0.4) / 0.09
				rate += 550 * math.Exp(-offset*offset)
			}
			for range int(rate*step.Seconds() + rand.Float64()) {
				jobs = append(jobs, webhook(c.name, c.time))
			}
		}
		for range 10 {
			job := webhook(fmt.Sprint("shop-", rand.IntN(900)), 40*time.Millisecond)
			job.Delay = time.Duration(rand.IntN(20)) * time.Second
			jobs = append(jobs, job)
		}
		if _, err := q.EnqueueBatch(t.Context(), jobs); t.Context().Err() != nil {
			return
		} else if err != nil {
			t.Error(err)
		}
	}
}

func pagesFitAndFollowTheColourScheme(t *testing.T, b *browser, s *site) {
	q := s.queue(t, "webhooks")
	bury(t, q, 23, webhook("hooli", 0), "endpoint answered 503 Service Unavailable")
	bury(t, q, 9, webhook("initech", 0), `Post "https://hooks.initech.example/in": context deadline exceeded`)
	bury(t, q, 1, webhook(strings.Repeat("long", 64), 0), strings.Repeat("unbroken", 100))
	harness.Must(t, q.SetPlan(t.Context(), "pro", tenant.Policy{Weight: 3, MaxBacklog: 1_000_000}))
	harness.Must(t, q.SetPolicies(t.Context(), map[string]tenant.Policy{"umbrella": {Rate: 50, Burst: 20}, "globex": {Plan: "pro"}}))
	for range 3 {
		consume(t, q, 22, deliver)
	}
	dead, err := q.List(t.Context(), admin.Filter{State: admin.Dead}, admin.Page{Limit: 1})
	harness.Must(t, err)
	b.open("/queues/webhooks/")
	var producer sync.WaitGroup
	producer.Go(func() { flow(t, q, *traffic) })
	t.Cleanup(producer.Wait)
	time.Sleep(*traffic)

	const light, dark = "rgb(245, 246, 250)", "rgb(13, 16, 23)"
	for _, page := range []string{"", "tenants", "tenant?tenant=umbrella", "jobs", "dead", "job?id=" + dead.Jobs[0].ID, "delete?state=dead", "fleet", "settings", "../../"} {
		b.open("/queues/webhooks/" + page)
		for _, view := range []struct {
			name, scheme, background string
			width                    int64
		}{{"light", "light", light, 1280}, {"dark", "dark", dark, 1280}, {"narrow", "light", light, 375}} {
			run(b, chromedp.EmulateViewport(view.width, 1004))
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
			})
			harness.Must(t, err)
			b.await("getComputedStyle(document.body).backgroundColor", view.background)
			b.await("document.documentElement.scrollWidth <= innerWidth ? 'fits' : location.href", "fits")
			if *screenshots != "" {
				name := strings.Fields(run(b, chromedp.Title()))[0] + "-" + view.name + ".png"
				harness.Must(t, os.WriteFile(filepath.Join(*screenshots, strings.ToLower(name)), run(b, chromedp.CaptureScreenshot()), 0o644))
			}
		}
	}
}
