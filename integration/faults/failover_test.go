package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

var replicated = harness.Options{Replicas: 1, FailAfter: failAfter}

// awaitResumption waits for the replica's promotion, and checks how soon after it shard 0 takes and runs a new job.
func (r *rig) awaitResumption(replica *harness.Node, limit time.Duration) {
	r.Helper()
	r.must(replica.AwaitPromotion(r.ctx))
	promoted := time.Now()
	r.expectWithin("resuming after promotion", r.awaitWork(r.tenants[0], promoted), limit)
	r.awaitFlow()
}

func TestPrimaryKilledWhileItsReplicaLags(t *testing.T) {
	t.Parallel()
	for _, topology := range []harness.Topology{harness.Cluster, harness.Sentinel} {
		t.Run(topology.String(), func(t *testing.T) {
			r := newRig(t, harness.Options{Topology: topology, Replicas: 1, FailAfter: failAfter})
			stopConsumer := r.consume(r.q, worker{})
			stop := r.flow(r.q)
			r.awaitFlow()
			primary := r.primaryOf(0)
			replica := r.replicaOf(primary)

			// With no consumer, a job that only the primary has cannot run before it is lost.
			stopConsumer()
			r.must(replica.Lag(r.ctx))
			time.Sleep(1500 * time.Millisecond)
			r.must(primary.Kill())
			r.must(replica.DropUnapplied(r.ctx))
			r.consume(r.q, worker{})

			r.awaitResumption(replica, 3*time.Second)
			stop()
			r.expectNoneLost()
		})
	}
}

func TestPrimaryKilledUnderRunningJobs(t *testing.T) {
	r := newRig(t, replicated)
	r.consume(r.q, worker{})
	r.consume(r.q, worker{})
	stop := r.flow(r.q)
	r.enqueueMany(4, task{Tenant: r.tenantOn(0, "slow"), Work: 2 * time.Second})
	r.awaitFlow()
	primary := r.primaryOf(0)
	replica := r.replicaOf(primary)

	r.must(primary.Kill())
	r.awaitResumption(replica, 3*time.Second)
	r.must(primary.Restart(r.ctx))
	r.must(r.servers.Settle(r.ctx))
	r.awaitFlow()
	stop()
	r.expectRepeats(r.expectNoneLost(), 60) // what two consumers can have in hand, with a burst of instant jobs
}

func TestManualFailover(t *testing.T) {
	r := newRig(t, harness.Options{Replicas: 1})
	r.consume(r.q, worker{})
	stop := r.flow(r.q)
	for range 2 { // there and back
		r.awaitFlow()
		replica := r.replicaOf(r.primaryOf(0))
		r.must(replica.FailOver(r.ctx))
		r.awaitResumption(replica, 3*time.Second)
		r.must(r.servers.Settle(r.ctx))
	}
	stop()
	r.expectUnnoticed()
}

func TestManualFailoverWithIdleConsumers(t *testing.T) {
	r := newRig(t, harness.Options{Replicas: 1})
	r.consume(r.q, worker{})
	primary := r.primaryOf(0)
	r.awaitBlocked(primary)

	replica := r.replicaOf(primary)
	r.must(replica.FailOver(r.ctx))
	promoted := time.Now()
	r.enqueue(task{Tenant: r.tenants[0]})
	r.expectWithin("resuming after promotion", r.awaitWork(r.tenants[0], promoted), 3*time.Second)
	r.awaitBlocked(replica)
	r.expectUnnoticed()
}

func TestPrimaryFrozenOrCutOff(t *testing.T) {
	t.Parallel()
	type undo = func(context.Context) error
	for name, hurt := range map[string]func(*rig, *harness.Node) (undo, error){
		"frozen": func(_ *rig, primary *harness.Node) (undo, error) {
			return func(context.Context) error { return primary.Thaw() }, primary.Freeze()
		},
		"cut off": func(r *rig, primary *harness.Node) (undo, error) { return r.servers.Isolate(r.ctx, primary) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, replicated)
			r.consume(r.q, worker{})
			// Delayed jobs cannot run on the doomed primary, so any that it accepted alone would be lost.
			delayed := r.tenantOn(0, "delayed")
			stopDelayed := r.repeat(25*time.Millisecond, func(int) {
				n, job := r.job(task{Tenant: delayed})
				job.Delay = 2 * failAfter
				_, _ = r.send(r.q, n, job)
			})
			stop := r.flow(r.q)
			r.awaitFlow()
			primary := r.primaryOf(0)
			replica := r.replicaOf(primary)

			heal, err := hurt(r, primary)
			r.must(err)
			r.awaitResumption(replica, 5*time.Second)
			stopDelayed()
			r.must(heal(r.ctx))
			r.must(r.servers.Settle(r.ctx))
			r.awaitFlow()
			stop()
			r.expectNoneLost()
		})
	}
}

func TestErrorsTellRefusedFromOutcomeUnknown(t *testing.T) {
	r := newRig(t, harness.Options{Topology: harness.Single, Replicas: 1})
	primary := r.primaryOf(0)
	enqueue := func() error {
		ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
		defer cancel()
		_, err := r.q.Enqueue(ctx, fairshard.Job{Tenant: r.tenants[0]})
		return err
	}

	r.must(r.replicaOf(primary).Lag(r.ctx))
	if err := enqueue(); !outcomeUnknown(err) {
		t.Errorf("with a replica that does not confirm: got %v, want ErrUnknown", err)
	}
	r.awaitStats(1, 0, 0) // once, however often it was sent

	// The first try may go out on a connection whose end has not been noticed, so it cannot be sure.
	r.must(primary.Kill())
	r.eventually(func() error {
		if err := enqueue(); outcomeUnknown(err) || !errors.Is(err, fairshard.ErrUnavailable) {
			return errors.Join(errors.New("with no server, want a refusal with ErrUnavailable"), err)
		}
		return nil
	})
}

func TestPrimaryWithNoLiveReplicaSaysSoOrRefuses(t *testing.T) {
	r := newRig(t, replicated)
	strict, err := fairshard.Open(r.ctx, r.rdb, queueName, fairshard.Options{Confirmation: fairshard.RequireReplica})
	r.must(err)
	defer strict.Close()
	send := func(q *fairshard.Queue) (fairshard.Receipt, error) {
		n, job := r.job(task{Tenant: r.tenants[0]})
		return r.send(q, n, job)
	}
	if receipt, err := send(strict); err != nil || receipt.Unreplicated {
		t.Errorf("with a replica: got %+v, %v", receipt, err)
	}

	r.must(r.replicaOf(r.primaryOf(0)).Kill())
	if receipt, err := send(r.q); err != nil || !receipt.Unreplicated {
		t.Errorf("by default: got %+v, %v; want an unreplicated job", receipt, err)
	}
	if _, err := send(strict); !errors.Is(err, fairshard.ErrNoReplica) {
		t.Errorf("with RequireReplica: got %v, want ErrNoReplica", err)
	}
	r.consume(r.q, worker{})
	r.expectNoneLost()
}
