package telemetry_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/telemetry"
)

func (r *rig) storeMetrics(options telemetry.StoreOptions) *telemetry.StoreMetrics {
	r.Helper()
	a, err := admin.New(r.rdb, admin.Options{})
	r.must(err)
	r.Cleanup(func() { a.Close() })
	options.Logger = quiet
	return telemetry.NewStoreMetrics(a, options)
}

func TestTheStoreIsCountedByState(t *testing.T) {
	r := newRig(t)
	m := r.storeMetrics(telemetry.StoreOptions{})
	r.enqueue(fairshard.Job{}, fairshard.Job{}, fairshard.Job{Kind: "retry"}, fairshard.Job{Kind: "dead"}, fairshard.Job{Tenant: "slow", Kind: "hang"})
	r.start(r.group(byKind, consumer.Options{Concurrency: 4, Lease: 3 * time.Second, ShutdownGrace: time.Millisecond}))
	r.await("all but the job that hangs", func() bool {
		now := scrape(t, m)
		return now[`jobs{queue="email",shard="0",state="waiting"}`] == 0 && now[`jobs{queue="email",shard="0",state="running"}`] == 1 &&
			now[`fleet_busy_workers{queue="email"}`] == 1
	})
	got := scrape(t, m)
	got.expect(t, samples{
		`up`: 1, `shard_up{queue="email",shard="0"}`: 1, `consumers{queue="email"}`: 1, `fleet_workers{queue="email"}`: 4,
		`jobs{queue="email",shard="0",state="scheduled"}`: 1, `jobs{queue="email",shard="0",state="dead"}`: 1,
		`stored_jobs_total{queue="email",shard="0"}`: 5, `succeeded_jobs_total{queue="email",shard="0"}`: 2,
		`dead_letters_total{queue="email",shard="0"}`: 1, `recovered_jobs_total{queue="email",shard="0"}`: 0,
	})
	if tenants := got.containing("tenant="); len(tenants) > 0 {
		t.Errorf("by default there are tenants' series: %v", tenants)
	}
}

func TestHeldJobsDoNotCallForMoreWorkers(t *testing.T) {
	r := newRig(t)
	m := r.storeMetrics(telemetry.StoreOptions{})
	r.must(r.q.PauseTenant(t.Context(), "paused", time.Time{}))
	r.enqueue(fairshard.Job{Tenant: "paused"})
	r.server.SetTime(time.Now().Add(time.Hour))
	scrape(t, m).expect(t, samples{`runnable_jobs{queue="email"}`: 0, `oldest_runnable_seconds{queue="email"}`: 0})

	r.enqueue(fairshard.Job{Tenant: "acme", Key: "k"}, fairshard.Job{Tenant: "acme", Key: "k"})
	r.server.SetTime(time.Now().Add(time.Hour + time.Minute))
	got := scrape(t, m)
	got.expect(t, samples{`runnable_jobs{queue="email"}`: 1, `jobs{queue="email",shard="0",state="waiting"}`: 3, `consumers{queue="email"}`: 0})
	if age := got[`oldest_runnable_seconds{queue="email"}`]; age < 59 || age > 120 {
		t.Errorf("the oldest runnable job has waited a minute, not %v s", age)
	}
}

func TestTopTenantsAreBoundedAndSafe(t *testing.T) {
	r := newRig(t)
	for i, name := range awkwardNames {
		r.enqueue(fairshard.Job{Tenant: name}, fairshard.Job{Tenant: name}, fairshard.Job{Tenant: fmt.Sprint("small", i)})
	}
	got := scrape(t, r.storeMetrics(telemetry.StoreOptions{TopTenants: len(awkwardNames)})).containing("tenant=")
	if len(got) != 6*len(awkwardNames) || len(got.containing("small")) > 0 {
		t.Errorf("want 6 series for each of the %d largest tenants, got %v", len(awkwardNames), got)
	}
	got.expect(t, samples{`tenant_jobs{queue="email",state="waiting",tenant="müller"}`: 2})
}

func TestAnOutageGivesNoFalseZeros(t *testing.T) {
	r := newRig(t)
	r.enqueue(fairshard.Job{})
	m := r.storeMetrics(telemetry.StoreOptions{Timeout: 2 * time.Second})
	r.await("a full scrape", func() bool { return scrape(t, m)["up"] == 1 })
	r.server.SetError("LOADING Redis is loading the dataset in memory")
	got := scrape(t, m)
	if got.expect(t, samples{"up": 0, `shard_up{queue="email",shard="0"}`: 0}); len(got) != 2 {
		t.Errorf("with Redis away, the scrape has %v", got)
	}
	r.server.SetError("")
	r.await("the backlog to show again", func() bool { return scrape(t, m)[`runnable_jobs{queue="email"}`] == 1 })
}

func TestCountersDoNotFallWhenAFailoverTakesThemBack(t *testing.T) {
	const stored = `stored_jobs_total{queue="email",shard="0"}`
	r := newRig(t)
	m := r.storeMetrics(telemetry.StoreOptions{})
	r.enqueue(make([]fairshard.Job, 10)...)
	scrape(t, m).expect(t, samples{stored: 10})
	r.server.HSet("jobs:{email:0}:meta", "enqueued", "7")
	scrape(t, m).expect(t, samples{stored: 10})
	r.enqueue(fairshard.Job{})
	scrape(t, m).expect(t, samples{stored: 11})
	scrape(t, r.storeMetrics(telemetry.StoreOptions{})).expect(t, samples{stored: 8})
}
