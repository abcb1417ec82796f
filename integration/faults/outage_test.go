package faults

import (
	"testing"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

// together does the same to every node at once.
func (r *rig) together(do func(*harness.Node) error) {
	r.Helper()
	var steps []func()
	for _, n := range r.servers.Nodes() {
		steps = append(steps, func() {
			if err := do(n); err != nil {
				r.Error(err)
			}
		})
	}
	all(steps...)()
}

// outages are the ways in which a whole cluster goes away and comes back.
var outages = map[string]struct {
	begin func(*harness.Node) error
	end   func(*rig, *harness.Node) error
}{
	"killed": {(*harness.Node).Kill, func(r *rig, n *harness.Node) error { return n.Restart(r.ctx) }},
	"frozen": {(*harness.Node).Freeze, func(_ *rig, n *harness.Node) error { return n.Thaw() }},
}

func TestClusterAwayForLongerThanALease(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.Options{AOF: true})
			const lease, finishing = 3 * time.Second, 3 * shards
			r.consume(r.q, worker{Lease: lease, Concurrency: 16})
			r.consume(r.q, worker{Lease: lease, Concurrency: 16})
			stop := r.flow(r.q)
			r.awaitFlow()

			// These jobs finish during the outage, and cannot be acknowledged until their leases have expired.
			for shard := range shards {
				r.enqueueMany(finishing/shards, task{Tenant: r.tenantOn(shard, "slow"), Work: time.Second})
			}
			r.awaitRuns(finishing, "slow jobs", func(run run) bool { return run.task.Work == time.Second })
			r.together(outage.begin)
			time.Sleep(lease + lease/2)
			r.together(func(n *harness.Node) error { return outage.end(r, n) })

			r.awaitFlow()
			stop()
			r.expectUnnoticed()
		})
	}
}

func TestShutdownWhileRedisIsAwayKeepsToTheGrace(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.Options{AOF: true})
			const grace = 2 * time.Second
			stop := r.consume(r.q, worker{Lease: shortLease, Grace: grace, Hang: true})
			for _, tenant := range r.tenants {
				r.enqueue(task{Tenant: tenant})
			}
			r.awaitRuns(shards, "jobs", func(run) bool { return true })

			r.together(outage.begin)
			r.expectWithin("stopping", timed(stop), grace+2*time.Second)

			r.together(func(n *harness.Node) error { return outage.end(r, n) })
			r.consume(r.q, worker{Lease: shortLease})
			r.expectNoneLost()
		})
	}
}
