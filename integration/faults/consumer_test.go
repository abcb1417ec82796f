package faults

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fairshard/fairshard/integration/harness"
)

// awaitBlocked waits until a consumer is idle in BLMOVE on the node.
func (r *rig) awaitBlocked(n *harness.Node) {
	r.Helper()
	r.eventually(func() error {
		info, err := n.Info(r.ctx, "clients")
		if err == nil && info["blocked_clients"] == "0" {
			return fmt.Errorf("no client is blocked on %s", n.Addr)
		}
		return err
	})
}

func TestKilledConsumersJobsRunAgainWithinTwoAndAHalfLeases(t *testing.T) {
	r := newRig(t, harness.Options{})
	const lease = 3 * time.Second
	for _, tenant := range r.tenants {
		r.enqueue(task{Tenant: tenant})
	}
	victim := r.spawn(worker{Lease: lease, Hang: true})
	victim.awaitBusy(shards)
	r.consume(r.q, worker{Lease: lease})

	killedAt := victim.kill()
	again := r.awaitRuns(shards, "jobs run again", func(run run) bool { return run.consumer != victim.id })
	r.expectWithin("running the last job again", again[shards-1].start.Sub(killedAt), lease*5/2)
	for _, run := range again {
		if run.attempt != 1 {
			t.Errorf("job %d lost an attempt with its lease: %+v", run.task.N, run)
		}
	}
	r.expectNoneLost()
}

func TestJobManyLeasesLongRunsOnce(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.consume(r.q, worker{Lease: shortLease})
	r.consume(r.q, worker{Lease: shortLease})
	r.enqueue(task{Tenant: r.tenants[0], Work: 5 * shortLease})
	r.expectUnnoticed()
}

// freezeMidJob has a consumer take a job and freeze while it runs.
func (r *rig) freezeMidJob(w worker) (frozen *child, n int) {
	r.Helper()
	w.Lease, w.Freeze, w.Stubborn, w.Concurrency = shortLease, true, true, 1
	frozen = r.spawn(w)
	n = r.enqueue(task{Tenant: r.tenants[0], Work: 100 * time.Millisecond})
	frozen.awaitBusy(1)
	return frozen, n
}

// thawAndStop lets a frozen consumer finish its job and report it to Redis.
func (c *child) thawAndStop() {
	c.rig.Helper()
	c.rig.must(c.Thaw())
	c.rig.awaitRuns(1, "finished jobs in the thawed consumer", func(r run) bool { return r.consumer == c.id && r.outcome != running })
	c.rig.must(c.Stop())
}

func TestFrozenConsumerCannotAcknowledge(t *testing.T) {
	r := newRig(t, harness.Options{})
	frozen, _ := r.freezeMidJob(worker{})
	heir := r.spawn(worker{Lease: shortLease, Hang: true})
	heir.awaitBusy(1)

	frozen.thawAndStop()
	if stats, err := r.q.Stats(r.ctx); err != nil || stats.Running != 1 {
		t.Fatalf("after the stale acknowledgement the queue has %+v, %v; want the job still running", stats, err)
	}

	// The job is still whole, and comes back when its real owner dies.
	heir.kill()
	r.consume(r.q, worker{Lease: shortLease})
	r.awaitRuns(2, "successes", func(run run) bool { return run.outcome == succeeded })
	r.expectNoneLost()
}

func TestLateFailureCannotReviveAFinishedJob(t *testing.T) {
	r := newRig(t, harness.Options{})
	frozen, n := r.freezeMidJob(worker{Fail: true})
	r.consume(r.q, worker{Lease: shortLease})
	r.expectNoneLost()

	frozen.thawAndStop()
	r.expectNoneLost()
	if runs := r.runsOf(n); len(runs) != 2 {
		t.Errorf("the job ran %d times, want 2: %+v", len(runs), runs)
	}
}

func TestLateAcknowledgementBeforeRecoveryStands(t *testing.T) {
	r := newRig(t, harness.Options{})
	frozen, _ := r.freezeMidJob(worker{})
	time.Sleep(2 * shortLease)
	frozen.thawAndStop()
	r.consume(r.q, worker{Lease: shortLease})
	r.expectUnnoticed()
}

// Each consumer thaws at a different moment around its lease's end, while another sweeps.
func TestLateAcknowledgementsRaceRecovery(t *testing.T) {
	r := newRig(t, harness.Options{})
	const racers = 6
	var frozen []*child
	for range racers {
		frozen = append(frozen, r.spawn(worker{Lease: shortLease, Stubborn: true, Concurrency: 2}))
	}
	for _, tenant := range r.tenants {
		r.enqueueMany(2, task{Tenant: tenant, Work: time.Second})
	}
	r.awaitRuns(2*racers, "jobs", func(run) bool { return true })
	for _, c := range frozen {
		r.must(c.Freeze())
	}
	r.consume(r.q, worker{Lease: shortLease, Concurrency: 2 * racers})
	time.Sleep(shortLease / 2)
	for _, c := range frozen {
		time.Sleep(shortLease / 4)
		r.must(c.Thaw())
	}

	r.expectNoneLost()
	for n := 1; n <= 2*racers; n++ {
		if runs := r.runsOf(n); len(runs) > 2 {
			t.Errorf("job %d lost one lease at most, and ran %d times: %+v", n, len(runs), runs)
		}
	}
}

// churn keeps some consumer processes running, and ends one at a random moment, so many times.
func (r *rig) churn(w worker, processes, times int, end func(*child)) {
	r.Helper()
	children := make([]*child, processes)
	for i := range children {
		children[i] = r.spawn(w)
	}
	for i := range times {
		time.Sleep(rand.N(600 * time.Millisecond))
		end(children[i%processes])
		children[i%processes] = r.spawn(w)
	}
}

func TestConsumersKilledAtAnyPoint(t *testing.T) {
	r := newRig(t, harness.Options{})
	stop := all(r.flow(r.q), r.push())
	r.churn(worker{Lease: shortLease}, 2, 15, func(c *child) { c.kill() })
	stop()
	r.expectNoneLost()
}

func TestCrashStraightAfterTheBlockingMoveStrandsNothing(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.enqueue(task{Tenant: r.tenants[0]})
	r.must(r.rdb.BLMove(r.ctx, shardKey(0, "ready"), shardKey(0, "processing"), "RIGHT", "LEFT", time.Second).Err())
	r.consume(r.q, worker{Lease: 10 * harness.Patience})
	r.expectUnnoticed()
}

func TestCleanStopsInARaceWithEnqueuesRepeatAndStrandNothing(t *testing.T) {
	r := newRig(t, harness.Options{})
	w := worker{Lease: 10 * harness.Patience} // recovery cannot hide a stranded job
	stop := all(r.flow(r.q), r.push())
	for range 40 {
		stopConsumer := r.consume(r.q, w)
		time.Sleep(rand.N(150 * time.Millisecond))
		stopConsumer()
	}
	stop()
	r.consume(r.q, w)
	r.expectUnnoticed()
}

func TestStopHandsBackJobsThatOutlastTheGrace(t *testing.T) {
	r := newRig(t, harness.Options{})
	stop := r.consume(r.q, worker{Lease: 10 * harness.Patience, Grace: 200 * time.Millisecond, Hang: true})
	n := r.enqueue(task{Tenant: r.tenants[0]})
	r.awaitRuns(1, "jobs", func(run) bool { return true })
	stop()
	r.awaitStats(1, 0, 0)

	r.consume(r.q, worker{})
	r.expectNoneLost()
	if runs := r.runsOf(n); len(runs) != 2 || runs[1].attempt != 1 {
		t.Errorf("want a second run that is still attempt 1: %+v", runs)
	}
}

func TestIdleConsumerStopsPromptlyAndLeavesNothingBehind(t *testing.T) {
	r := newLoneRig(t, harness.Options{})
	proxy := &harness.Proxy{}
	defer proxy.Close()
	opts := r.servers.ClientOptions()
	opts.Dialer = proxy.Dial
	rdb := harness.Connect(t, opts)
	r.must(r.q.Close())
	before := goleak.IgnoreCurrent()

	r.q = r.open(rdb)
	stop := r.consume(r.q, worker{})
	for _, tenant := range r.tenants {
		r.enqueue(task{Tenant: tenant})
	}
	r.expectUnnoticed()
	r.awaitBlocked(r.primaryOf(0))
	r.expectWithin("stopping", timed(stop), 1500*time.Millisecond)
	r.must(r.q.Close())

	// The caller's client is still open, and the queue kept nothing in its pool.
	harness.Eventually(t, 5*time.Second, func() error {
		if open := proxy.Connections(); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
	goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/fairshard/fairshard/integration/harness.newRelay.func1"))
	r.must(rdb.Ping(r.ctx).Err())
}

func TestJobThatKillsItsProcessDiesAlone(t *testing.T) {
	r := newRig(t, harness.Options{})
	// Its neighbours are always still running when it strikes.
	poison := r.enqueue(task{Tenant: r.tenants[0], Work: 100 * time.Millisecond, Poison: true})
	r.enqueueMany(3, task{Tenant: r.tenants[0], Work: 400 * time.Millisecond})
	r.enqueueMany(2, task{Tenant: r.tenants[1], Work: 400 * time.Millisecond})
	delete(r.accepted, poison)

	w := worker{Lease: time.Second}
	c := r.spawn(w)
	r.eventually(func() error {
		select {
		case <-c.Done():
			c.kill()
			c = r.spawn(w)
		default:
		}
		stats, err := r.q.Stats(r.ctx)
		if err == nil && stats.Waiting+stats.Running+stats.Scheduled > 0 {
			return fmt.Errorf("the queue has %+v", stats)
		}
		return err
	})
	r.must(c.Stop())
	r.awaitStats(0, 0, 1)
	if missing := r.tally().missing; len(missing) > 0 {
		t.Errorf("its neighbours %v did not succeed", missing)
	}
	t.Logf("it killed %d processes", len(r.runsOf(poison)))
}

// Past a thousand running jobs, a shard keeps their entries in further lists.
func TestConsumerKilledWithThousandsOfJobsRunning(t *testing.T) {
	r := newRig(t, harness.Options{Topology: harness.Single})
	const jobs = 2500
	r.enqueueMany(jobs, task{Tenant: r.tenants[0]})
	victim := r.spawn(worker{Concurrency: jobs, Hang: true})
	victim.awaitBusy(jobs)
	victim.kill()
	r.consume(r.q, worker{})
	r.expectNoneLost()
	if left, err := r.rdb.Keys(r.ctx, shardKey(0, "processing*")).Result(); err != nil || len(left) > 0 {
		t.Errorf("entries are left in %v, %v", left, err)
	}
}
