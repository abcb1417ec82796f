package faults

import (
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

func TestSlotHalfMigratedForLongerThanALease(t *testing.T) {
	r := newRig(t, harness.Options{})
	const lease = 3 * time.Second
	r.consume(r.q, worker{Lease: lease})
	r.consume(r.q, worker{Lease: lease})

	// The shard holds a backlog, a job that ends during the migration, and one that outlasts it.
	neighbour := r.tenantOn(0, "neighbour")
	r.enqueue(task{Tenant: neighbour, Work: lease / 2})
	r.enqueue(task{Tenant: neighbour, Work: 3 * lease})
	r.awaitRuns(2, "long jobs", func(run) bool { return true })
	stop := r.flow(r.q)
	r.awaitFlow()
	r.enqueueMany(300, task{Tenant: r.tenants[0], Work: 20 * time.Millisecond})

	migration := r.halfMigrate(0)
	time.Sleep(lease + lease/2)
	now := time.Now()
	for _, tenant := range r.tenants[1:] {
		r.expectWithin("a job on another shard", r.awaitWork(tenant, now), lease)
	}
	r.must(migration.Finish(r.ctx))

	r.awaitFlow()
	stop()
	r.expectUnnoticed()
}

func TestJobsFlowWhileTheQueuesSettingsMigrate(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.consume(r.q, worker{})
	migration, err := r.servers.HalfMigrate(r.ctx, "jobs:{"+queueName+":hub}:meta")
	r.must(err)
	r.consume(r.q, worker{})
	stop := r.flow(r.q)
	r.awaitRuns(1000, "runs", func(run) bool { return true })
	r.awaitFlow()
	stop()
	r.expectUnnoticed()
	r.must(migration.Finish(r.ctx))
}

func TestEveryShardMigratesUnderLoad(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.consume(r.q, worker{})
	r.consume(r.q, worker{})
	stop := r.flow(r.q)
	for i := range 2 * shards {
		r.awaitFlow()
		r.enqueueMany(50, task{Tenant: r.tenants[i%shards], Work: 5 * time.Millisecond})
		migration := r.halfMigrate(i % shards)
		time.Sleep(100 * time.Millisecond)
		r.must(migration.Finish(r.ctx))
	}
	r.awaitFlow()
	stop()
	r.expectUnnoticed()
}

func TestReshardRebalanceAddAndRemoveANode(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.consume(r.q, worker{})
	r.consume(r.q, worker{})
	// redis-cli takes a node's lowest slots, one by one. Passing these shards on to the next node makes them its
	// lowest, so that moving a hundred slots is enough.
	for _, shard := range []int{1, 2, 3} {
		r.must(r.halfMigrate(shard).Finish(r.ctx))
	}
	stop := r.flow(r.q)
	r.awaitFlow()

	moves := func(what string, do func() error) {
		t.Helper()
		var before [shards]*harness.Node
		for shard := range before {
			before[shard] = r.primaryOf(shard)
		}
		r.must(do())
		moved := 0
		for shard := range before {
			if r.primaryOf(shard) != before[shard] {
				moved++
			}
		}
		if moved == 0 {
			t.Fatalf("%s moved no shard, so it tested nothing", what)
		}
		r.awaitFlow()
	}
	added, err := r.servers.AddNode(r.ctx)
	r.must(err)
	moves("rebalance", func() error { return r.servers.Rebalance(r.ctx, added, 0.02) })
	moves("reshard", func() error { return r.servers.Reshard(r.ctx, added, r.primaryOf(0), 50) })
	moves("removing a node", func() error { return r.servers.RemoveNode(r.ctx, added) })

	stop()
	r.expectUnnoticed()
}

func TestMigratingTwoMillionJobsBlocksNoNode(t *testing.T) {
	r := newLoneRig(t, harness.Options{})
	const backlog, batch = 2_000_000, 20_000
	jobs, payload := make([]fairshard.Job, batch), make([]byte, 100)
	for i := range jobs {
		jobs[i] = fairshard.Job{Tenant: r.tenants[0], Payload: payload}
	}
	for range backlog / batch {
		_, err := r.q.EnqueueBatch(r.ctx, jobs)
		r.must(err)
	}

	r.must(r.servers.ResetSlowLog(r.ctx, time.Millisecond))
	r.must(r.halfMigrate(0).Finish(r.ctx))
	slow, err := r.servers.SlowLog(r.ctx)
	r.must(err)
	if len(slow) == 0 {
		t.Fatal("the slow log recorded nothing")
	}
	r.expectWithin("the slowest command, "+slow[0].Args[0]+",", slow[0].Duration, 300*time.Millisecond)
	r.awaitStats(backlog, 0, 0)
}
