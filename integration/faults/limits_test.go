package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// expectAllPermits checks that an idle tenant can still run as many jobs at once as its cap allows, and no more.
func (r *rig) expectAllPermits(name string, limit int) {
	r.Helper()
	since := time.Now()
	r.enqueueMany(2*limit, task{Tenant: name, Work: time.Second})
	r.expectNoneLost()
	if most := peak(r.where(func(run run) bool { return run.task.Tenant == name && run.start.After(since) })); most != limit {
		r.Errorf("afterwards %d jobs ran at once under a cap of %d", most, limit)
	}
}

func TestCapHoldsThroughConsumerKills(t *testing.T) {
	r := newRig(t, harness.Options{})
	const limit = 3
	capped, spread := r.tenants[0], r.tenants[1]
	r.must(r.q.SetPolicy(r.ctx, capped, tenant.Policy{MaxConcurrency: limit}))
	r.must(r.q.SetPolicy(r.ctx, spread, tenant.Policy{MaxConcurrency: shards, Spread: true}))
	r.enqueueMany(60, task{Tenant: capped, Work: 100 * time.Millisecond})
	for range 120 {
		r.enqueue(task{Tenant: spread, Work: 100 * time.Millisecond})
	}

	// The first to die holds every permit. The rest die at random.
	first := r.spawn(worker{Lease: shortLease, Concurrency: 16, Hang: true})
	first.awaitBusy(limit + shards)
	first.kill()
	r.churn(worker{Lease: shortLease}, 4, 16, func(c *child) { c.kill() })
	r.expectNoneLost()
	for name, limit := range map[string]int{capped: limit, spread: shards} {
		if most := peak(r.runsBy(name)); most > limit {
			t.Errorf("%d jobs ran at once under a cap of %d", most, limit)
		}
	}
	r.expectAllPermits(capped, limit)
}

func TestRateHoldsThroughConsumerKillsAndLostReplies(t *testing.T) {
	r := newRig(t, harness.Options{})
	const rate, burst = 40, 5
	r.must(r.q.SetPolicy(r.ctx, r.tenants[0], tenant.Policy{Rate: rate, Burst: burst}))
	r.enqueueMany(5*rate, task{Tenant: r.tenants[0], Work: 20 * time.Millisecond})

	began := time.Now()
	r.consume(r.openThrough(r.dropSome(5)), worker{Lease: shortLease})
	r.churn(worker{Lease: shortLease}, 3, 8, func(c *child) { c.kill() })
	r.expectNoneLost()
	for i, run := range r.runsBy(r.tenants[0]) {
		if allowed := burst + rate*run.start.Sub(began).Seconds(); float64(i+1) > allowed {
			t.Fatalf("%d jobs had started after %v, where %.1f are allowed", i+1, run.start.Sub(began), allowed)
		}
	}
}

func TestBacklogLimitIsExactWhenRepliesAreLost(t *testing.T) {
	r := newRig(t, harness.Options{})
	const limit = 40
	r.must(r.q.SetPolicy(r.ctx, r.tenants[0], tenant.Policy{MaxBacklog: limit}))
	q := r.openThrough(r.dropSome(3))
	for i := range 2 * limit {
		n, job := r.job(task{Tenant: r.tenants[0]})
		_, err := r.send(q, n, job)
		if i < limit && err != nil || i >= limit && (!errors.Is(err, fairshard.ErrBacklogFull) || outcomeUnknown(err)) {
			t.Fatalf("job %d under a limit of %d: %v", i+1, limit, err)
		}
	}
	r.awaitStats(limit, 0, 0)
	r.consume(r.q, worker{})
	r.expectRepeats(r.expectNoneLost(), 0)
}
