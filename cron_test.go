package fairshard_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
	"github.com/fairshard/fairshard/tenant"
)

var cronStart = time.Date(2030, time.March, 9, 0, 0, 0, 0, time.UTC)

func newCronKit(t *testing.T) kit {
	t.Helper()
	t.Parallel()
	return kit{fairshardtest.New(t, fairshardtest.Options{Start: cronStart}), t}
}

func (k kit) setCron(name, spec string, job fairshard.Job) {
	k.t.Helper()
	k.must(k.SetCron(k.t.Context(), fairshard.Cron{Name: name, Spec: spec, Job: job}))
}

// wantTicks runs the jobs, and compares their ticks from the day of the month on.
func wantTicks(t *testing.T, q *fairshard.Queue, want ...string) {
	t.Helper()
	var got []string
	group, err := consumer.New(q, func(_ context.Context, job *consumer.Job) error {
		got = append(got, job.Headers[fairshard.HeaderTick][len("2030-03-"):])
		return nil
	}, consumer.Options{Concurrency: 1})
	if err == nil {
		err = group.RunUntilIdle(t.Context())
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("ticks are %q, %v; want %q", got, err, want)
	}
}

func collect(t *testing.T, crons iter.Seq2[fairshard.Cron, error]) (all []fairshard.Cron) {
	t.Helper()
	for cron, err := range crons {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, cron)
	}
	return all
}

func TestCronEnqueuesItsJobInItsZone(t *testing.T) {
	k := newCronKit(t)
	job := fairshard.Job{Tenant: "acme", Kind: "report", Payload: []byte("x"), Headers: map[string]string{"a": "b"}}
	k.must(k.SetCron(t.Context(), fairshard.Cron{Name: "daily", Spec: "0 9 * * *", Zone: "America/New_York", Job: job}))
	k.Advance(48 * time.Hour)
	got := k.Jobs()[0].Job
	if got.Tenant != "acme" || got.Kind != "report" || string(got.Payload) != "x" || got.Headers["a"] != "b" || got.Headers[fairshard.HeaderCron] != "daily" {
		t.Errorf("the job is %+v", got)
	}
	wantTicks(t, k.Queue.Queue, "09T14:00:00Z", "10T13:00:00Z")
	cron := collect(t, k.Crons(t.Context(), "acme"))[0]
	if cron.Last.Sub(cronStart) != 37*time.Hour || cron.Next.Sub(cronStart) != 61*time.Hour || len(cron.Job.Headers) != 1 {
		t.Errorf("the schedule is %+v", cron)
	}
}

func TestSettingACronAgainKeepsItsTick(t *testing.T) {
	k := newCronKit(t)
	for i := range 4 {
		k.setCron("c", "@every 1h", fairshard.Job{Kind: fmt.Sprint("v", i)})
		k.Advance(30 * time.Minute)
	}
	wantKinds(t, k.Run(byKind), "v1", "v3")

	k.setCron("c", "0 * * * *", fairshard.Job{})
	k.Advance(time.Hour)
	wantTicks(t, k.Queue.Queue, "09T03:00:00Z")
	k.must(k.DeleteCron(t.Context(), "", "c"))
	k.must(k.DeleteCron(t.Context(), "", "c"))
	k.Advance(time.Hour)
	wantTicks(t, k.Queue.Queue)
}

func TestCronIgnoresTheBacklogLimitButNotItsJobsID(t *testing.T) {
	k := newCronKit(t)
	k.must(k.SetPolicy(t.Context(), "acme", tenant.Policy{MaxBacklog: 1}))
	k.setCron("piles up", "@hourly", fairshard.Job{Tenant: "acme", Kind: "every", Priority: fairshard.High})
	k.setCron("one at a time", "@hourly", fairshard.Job{Tenant: "acme", Kind: "single", ID: "single"})
	k.Advance(3 * time.Hour)
	wantKinds(t, k.Run(byKind), "every", "every", "every", "single")
	k.Advance(time.Hour)
	wantKinds(t, k.Run(byKind), "every", "single")
}

// tickAt has several tickers race each other at the given time, and returns what they report.
func (c controlled) tickAt(at time.Time) (failures []error) {
	c.server.SetTime(at)
	var mu sync.Mutex
	var visits sync.WaitGroup
	for range 3 {
		c.Store().NewTicker().Tick(c.t.Context(), &visits, func(err error) {
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, err)
		})
	}
	visits.Wait()
	return failures
}

func TestLateTicksGetAJobEachAndMissedOnesShareOne(t *testing.T) {
	c := openControlled(t)
	c.server.SetTime(cronStart)
	c.must(c.SetCron(t.Context(), fairshard.Cron{Name: "c", Spec: "*/20 * * * * *"}))
	c.tickAt(cronStart.Add(45 * time.Second))
	wantTicks(t, c.Queue, "09T00:00:20Z", "09T00:00:40Z")
	c.tickAt(cronStart.Add(5*time.Hour + time.Second))
	wantTicks(t, c.Queue, "09T00:01:00Z", "09T04:59:20Z", "09T04:59:40Z", "09T05:00:00Z")
}

func TestScheduleInAnUnknownZoneHoldsUpNoOther(t *testing.T) {
	c := openControlled(t)
	c.server.SetTime(cronStart)
	c.must(c.SetCron(t.Context(), fairshard.Cron{Name: "lost", Spec: "0 1 * * *"}))
	c.must(c.SetCron(t.Context(), fairshard.Cron{Name: "sound", Spec: "0 2 * * *"}))
	key := c.Store().Home("").Keys().Prefix + "cron:0::lost"
	c.server.HSet(key, "zone", "Mars/Olympus")
	if failures := c.tickAt(cronStart.Add(2 * time.Hour)); len(failures) != 3 || !strings.Contains(failures[0].Error(), "time/tzdata") {
		t.Errorf("the tickers reported %v", failures)
	}
	wantTicks(t, c.Queue, "09T02:00:00Z")
	c.server.HSet(key, "zone", "")
	c.tickAt(cronStart.Add(2 * time.Hour))
	wantTicks(t, c.Queue, "09T01:00:00Z")
}

func TestTickerVisitsOnlyShardsWithNewsOrATickDue(t *testing.T) {
	c := openControlled(t)
	c.server.SetTime(cronStart)
	ticker := c.Store().NewTicker()
	commands := func(at time.Duration) int {
		c.server.SetTime(cronStart.Add(at))
		before := c.server.CommandCount()
		var visits sync.WaitGroup
		ticker.Tick(t.Context(), &visits, func(err error) { t.Error(err) })
		visits.Wait()
		return c.server.CommandCount() - before
	}
	commands(0)
	c.must(c.SetCron(t.Context(), fairshard.Cron{Name: "c", Spec: "5 * * * * *"}))
	commands(time.Second)
	if idle := commands(2 * time.Second); idle > 3 {
		t.Errorf("an idle tick took %d commands, want one script of two", idle)
	}
	commands(5 * time.Second)
	wantTicks(t, c.Queue, "09T00:00:05Z")
}

func TestCronsAreListedByTenantOverPages(t *testing.T) {
	k := newKit(t)
	var want []string
	for i := range 6 {
		want = append(want, fmt.Sprint("name:", i))
		k.setCron(want[i], "@daily", fairshard.Job{Tenant: "a", Payload: make([]byte, 400<<10)})
		k.setCron("other", "@daily", fairshard.Job{Tenant: "a" + strings.Repeat(":", i+1)})
	}
	var got []string
	for _, cron := range collect(t, k.Crons(t.Context(), "a")) {
		got = append(got, cron.Name)
	}
	if all := collect(t, k.AllCrons(t.Context())); !slices.Equal(got, want) || len(all) != 12 {
		t.Errorf("listed %q, and %d in all", got, len(all))
	}
}
