package faults

import (
	"fmt"
	"slices"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

// workload uses every feature at once on shard 0, beside plain jobs on every shard.
type workload struct {
	*rig

	capped, keyed, deduped string
	stops                  []func()
}

const (
	workloadCap  = 3
	workloadKeys = 3
)

// rigour is how much a workload's checks can ask, given the faults that it went through.
type rigour int

const (
	// exact: no job is repeated and no enqueue fails.
	exact rigour = iota
	// crashes: jobs may be repeated, but a repeat starts only after the earlier run has ended.
	crashes
	// failovers: claims may have been lost while their jobs ran, so a repeat may also overlap other runs.
	failovers
)

func (r *rig) startWorkload(q *fairshard.Queue) *workload {
	w := &workload{rig: r, capped: r.tenantOn(0, "capped"), keyed: r.tenantOn(0, "keyed"), deduped: r.tenantOn(0, "deduped")}
	r.must(r.q.SetPolicy(r.ctx, w.capped, tenant.Policy{MaxConcurrency: workloadCap}))
	w.stops = []func(){
		r.flow(q),
		r.repeat(400*time.Millisecond, func(int) {
			for range 2 * workloadCap {
				n, job := r.job(task{Tenant: w.capped, Work: 30 * time.Millisecond})
				_, _ = r.send(q, n, job)
			}
		}),
		r.repeat(40*time.Millisecond, func(i int) {
			n, job := r.job(task{Tenant: w.keyed, Key: fmt.Sprint(i % workloadKeys), Work: 20 * time.Millisecond, Failures: i % 4 / 3 * 2})
			_, _ = r.send(q, n, job)
		}),
		r.repeat(50*time.Millisecond, func(int) { w.sendTwice(q) }),
	}
	return w
}

// sendTwice enqueues a job under an ID, then again as a caller would who had not heard the answer.
func (w *workload) sendTwice(q *fairshard.Queue) {
	n, job := w.job(task{Tenant: w.deduped})
	job.ID, job.DedupeFor = fmt.Sprint(n), 5*time.Minute
	first, err := w.send(q, n, job)
	if err != nil {
		return
	}
	if first.Duplicate {
		w.Errorf("job %d was taken for its own duplicate", n)
	}
	if second, err := q.Enqueue(w.ctx, job); err == nil && (!second.Duplicate || second.ID != first.ID) {
		w.Errorf("job %d was stored as %+v, and then as %+v", n, first, second)
	}
}

// awaitProgress waits until each part of the workload has run something new.
func (w *workload) awaitProgress() {
	w.Helper()
	now := time.Now()
	for _, name := range []string{w.capped, w.keyed, w.deduped} {
		w.awaitWork(name, now)
	}
	w.awaitFlow()
}

// finish stops the producers, lets the queue drain, and checks each feature's promise.
func (w *workload) finish(level rigour) {
	w.Helper()
	for _, stop := range w.stops {
		stop()
	}
	if level == exact {
		w.expectUnnoticed()
	} else {
		w.expectNoneLost()
	}
	if most := peak(w.runsBy(w.capped)); level < failovers && most > workloadCap {
		w.Errorf("%d jobs ran at once under a cap of %d", most, workloadCap)
	}
	w.expectAllPermits(w.capped, workloadCap)
	for key := range workloadKeys {
		w.expectKeyOrder(fmt.Sprint(key), level)
	}
}

func (w *workload) expectKeyOrder(key string, level rigour) {
	w.Helper()
	runs := w.where(func(run run) bool { return run.task.Key == key && !w.accepted[run.task.N].IsZero() })
	byNumber := func(a, b run) int { return a.task.N - b.task.N }
	if level < failovers && (peak(runs) != 1 || !slices.IsSortedFunc(runs, byNumber)) {
		w.Errorf("the jobs of key %s did not run one at a time and in order", key)
	}

	// Whatever is repeated, a job never starts before the one ahead of it has succeeded.
	slices.SortStableFunc(runs, byNumber)
	var released, success time.Time
	for i, run := range runs {
		if i > 0 && run.task.N != runs[i-1].task.N {
			released, success = success, time.Time{}
		}
		if run.start.Before(released) {
			w.Errorf("%+v started before the job ahead of it had succeeded", run)
		}
		if run.outcome == succeeded && (success.IsZero() || run.end.Before(success)) {
			success = run.end
		}
	}
}
