package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// workload uses every feature at once on shard 0, beside plain jobs on every shard.
type workload struct {
	*rig

	capped, keyed, deduped, timed, batched string

	stops   []func()
	batches []batch // written by one producer, and read once it has stopped
}

type batch struct {
	id       string
	finisher int
}

const (
	workloadCap  = 3
	workloadKeys = 3
	batchSize    = 10
	cronName     = "each second"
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
	w := &workload{
		rig: r, capped: r.tenantOn(0, "capped"), keyed: r.tenantOn(0, "keyed"), deduped: r.tenantOn(0, "deduped"),
		timed: r.tenantOn(0, "timed"), batched: r.tenantOn(0, "batched"),
	}
	_, tick := r.job(task{Tenant: w.timed})
	r.must(q.SetCron(r.ctx, fairshard.Cron{Name: cronName, Spec: "* * * * * *", Job: tick}))
	r.must(r.q.SetPolicy(r.ctx, w.capped, tenant.Policy{MaxConcurrency: workloadCap}))
	w.stops = []func(){
		r.flow(q),
		r.repeat(400*time.Millisecond, func(int) {
			_ = r.sendMany(q, 2*workloadCap, task{Tenant: w.capped, Work: 30 * time.Millisecond})
		}),
		r.repeat(40*time.Millisecond, func(i int) {
			n, job := r.job(task{Tenant: w.keyed, Key: fmt.Sprint(i % workloadKeys), Work: 20 * time.Millisecond, Failures: i % 4 / 3 * 2})
			_, _ = r.send(q, n, job)
		}),
		r.repeat(50*time.Millisecond, func(int) { w.sendTwice(q) }),
		r.repeat(300*time.Millisecond, func(i int) { w.sendBatch(q, fmt.Sprint(i)) }),
		r.repeat(700*time.Millisecond, func(i int) { w.sendAndCancel(q, i%2 == 0) }),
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

// insist repeats an operation that is safe to repeat until it succeeds.
func (w *workload) insist(operation func() error) {
	if err := harness.Await(w.ctx, operation); err != nil && w.ctx.Err() == nil {
		w.Error(err)
	}
}

func (w *workload) sendBatch(q *fairshard.Queue, id string) {
	n, finisher := w.job(task{Tenant: w.batched})
	began := time.Now()
	w.insist(func() error { return q.OpenBatch(w.ctx, w.batched, id, &finisher) })
	_ = w.sendMany(q, batchSize, task{Tenant: w.batched, Batch: id, Work: 10 * time.Millisecond})
	w.insist(func() error { return q.SealBatch(w.ctx, w.batched, id) })
	w.enqueued(n, began, nil)
	w.batches = append(w.batches, batch{id: id, finisher: n})
}

// sendAndCancel cancels a job that would otherwise never leave the queue: one that is scheduled, or else most likely
// running, with one of the capped tenant's permits.
func (w *workload) sendAndCancel(q *fairshard.Queue, scheduled bool) {
	n, job := w.job(task{Tenant: w.capped, Work: time.Hour})
	if job.ID = fmt.Sprint(n); scheduled {
		job.Delay = time.Hour
	}
	_, _ = q.Enqueue(w.ctx, job) // not for the ledger, since it is not to succeed
	time.Sleep(200 * time.Millisecond)
	w.insist(func() error {
		if _, err := q.Cancel(w.ctx, fairshard.Selector{Tenant: w.capped, CallerID: job.ID}); !errors.Is(err, fairshard.ErrNoJob) {
			return err
		}
		return nil
	})
}

// awaitProgress waits until each part of the workload has run something new.
func (w *workload) awaitProgress() {
	w.Helper()
	now := time.Now()
	for _, name := range []string{w.capped, w.keyed, w.deduped, w.batched} {
		w.awaitWork(name, now)
	}
	w.awaitFlow()
}

// finish stops the producers, lets the queue drain, and checks each feature's promise.
func (w *workload) finish(level rigour) {
	w.Helper()
	w.awaitRuns(3, "ticks", func(run run) bool { return run.task.Tenant == w.timed })
	w.must(w.q.DeleteCron(w.ctx, w.timed, cronName))
	all(w.stops...)()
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
	w.expectOneJobATick(level)
	w.expectFinishersAfterTheirBatches()
}

// A tick that was fired just before a failover may be fired again, as another job.
func (w *workload) expectOneJobATick(level rigour) {
	w.Helper()
	runs := w.runsBy(w.timed)
	slices.SortStableFunc(runs, byNumber)
	for i := 1; i < len(runs); i++ {
		switch before, after := runs[i-1], runs[i]; {
		case after.task.N > before.task.N+1:
			w.Errorf("the ticks between %v and %v have no job", before, after)
		case after.task.N == before.task.N && after.id != before.id && level < failovers:
			w.Errorf("one tick has two jobs, %s and %s", before.id, after.id)
		}
	}
}

// The ledger's tally has already checked that each finisher ran, and where nothing is repeated, only once.
func (w *workload) expectFinishersAfterTheirBatches() {
	w.Helper()
	firstSuccess, finishers := map[string]map[int]time.Time{}, map[int][]run{}
	for _, run := range w.runsBy(w.batched) {
		id, n := run.task.Batch, run.task.N
		if firstSuccess[id] == nil {
			firstSuccess[id] = map[int]time.Time{}
		}
		if id == "" {
			finishers[n] = append(finishers[n], run)
		} else if run.outcome == succeeded && firstSuccess[id][n].IsZero() {
			firstSuccess[id][n] = run.end
		}
	}
	for _, b := range w.batches {
		runs, members := finishers[b.finisher], firstSuccess[b.id]
		for n, at := range members {
			if runs[0].start.Before(at) {
				w.Errorf("batch %s was finished by %v before its job %d had ended", b.id, runs[0], n)
			}
		}
		if slices.ContainsFunc(runs, func(run run) bool { return run.id != runs[0].id }) {
			w.Errorf("batch %s had several finishing jobs: %v", b.id, runs)
		}
		progress, err := w.q.BatchProgress(w.ctx, w.batched, b.id)
		if count := int64(len(members)); err != nil || !progress.Finished || progress.Total != count || progress.Succeeded != count {
			w.Errorf("batch %s, of which %d jobs succeeded, reads %+v, %v", b.id, count, progress, err)
		}
	}
}

func byNumber(a, b run) int { return a.task.N - b.task.N }

func (w *workload) expectKeyOrder(key string, level rigour) {
	w.Helper()
	runs := w.where(func(run run) bool { return run.task.Key == key && !w.accepted[run.task.N].IsZero() })
	if level < failovers && (peak(runs) != 1 || !slices.IsSortedFunc(runs, byNumber)) {
		w.Errorf("the jobs of key %s did not run one at a time and in order: %v", key, runs)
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
