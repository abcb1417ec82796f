package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/fairshard/fairshard/shard"
)

// suspectLosses is how many leases a job must have lost, since its handler last returned, to be a suspect.
const suspectLosses = 2

// trial is when this process began to run a suspect, or nil once Redis knows how that ended. If the process dies,
// there is then only one job to blame.
var trial atomic.Pointer[time.Time]

var (
	errGoexit    = errors.New("the handler called runtime.Goexit")
	errAbandoned = fmt.Errorf("%w, and its handler did not return", ErrTimeout)
)

// work does a run, and then any others that are waiting.
func (e *engine) work(r *run) {
	defer func() {
		if r != nil {
			r.mu.Lock()
			job := r.current
			r.mu.Unlock()
			e.failWithout(r, job, errGoexit)
		}
	}()
	var record shard.Record
	for r != nil {
		now := e.now()
		for i, more := 0, true; more; i++ {
			var ending shard.Ending
			var owned bool
			ending, now = e.attempt(r, i, &record, now)
			if more, owned = r.advance(ending, now); !owned {
				r = nil
				return
			}
		}
		e.mu.Lock()
		now = e.now()
		e.retire(r, now)
		r = e.startNext(now)
		e.dispatch(now)
		e.mu.Unlock()
	}
}

// attempt does a run's i'th job, and returns what becomes of it and the time at which it ended.
func (e *engine) attempt(r *run, i int, record *shard.Record, start time.Duration) (shard.Ending, time.Duration) {
	if r.records[i] == "" {
		return shard.Ending{}, start // It was deleted from outside.
	}
	if err := record.Decode(r.records[i]); err != nil {
		return shard.Buried(err.Error()), start
	}
	job := e.newJob(r, i, record, start)
	r.setCurrent(job)
	if record.Losses >= suspectLosses && job.ctx.deadline > start {
		if ending, ok := e.beginTrial(r, job); !ok {
			job.ctx.end()
			return ending, e.now()
		}
	}

	var err error
	if job.ctx.deadline > start {
		err = e.handle(r.link.source.handler, job)
	} else {
		err = DeadLetter(errors.New("its deadline passed before it could run"))
	}
	end := e.now()
	if err != nil && job.ctx.deadline > start && end >= job.ctx.deadline {
		err = fmt.Errorf("%w: %w", ErrTimeout, err)
	}
	return e.conclude(job, record, err, end-start), end
}

func (e *engine) newJob(r *run, i int, record *shard.Record, start time.Duration) *Job {
	l := r.link
	job := &Job{
		ID: l.idStem + string(r.claimed.Ref(i)), CallerID: record.CallerID, Queue: l.source.store.Name(),
		Tenant: record.Tenant, Kind: record.Kind, Key: record.Key, Batch: record.Batch, Payload: record.Payload,
		Headers: record.Headers, Attempt: record.Attempts + 1, MaxAttempts: e.maxAttempts(record), LastError: record.Error,
		EnqueuedAt: record.Enqueued, StartedAt: time.UnixMicro(r.clock + start.Microseconds()),
		ctx: jobContext{run: r, index: int32(i), deadline: start + cmp.Or(record.Timeout, e.options.Timeout)},
	}
	job.Waited = max(0, time.Duration(job.StartedAt.UnixMicro()-record.Ready.UnixMicro())*time.Microsecond)
	if !record.Deadline.IsZero() {
		job.ctx.deadline = min(job.ctx.deadline, start+min(record.Deadline.Sub(job.StartedAt), maxDuration))
	}
	return job
}

func (e *engine) handle(handler Handler, job *Job) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			e.panics.log(job, slog.LevelError, "handler panicked", slog.Any("error", err), slog.String("stack", string(debug.Stack())))
		}
	}()
	return handler(&job.ctx, job)
}

// beginTrial makes a suspect the only one running in the process, and the last job of its run. If it cannot, it
// returns what to do with the job instead.
func (e *engine) beginTrial(r *run, job *Job) (shard.Ending, bool) {
	r.mu.Lock()
	ours := !r.done && trial.CompareAndSwap(nil, new(time.Now()))
	if ours {
		r.onTrial, r.end = true, r.next
	}
	r.mu.Unlock()
	// The longer a trial has lasted, the less use it is to ask again soon.
	wait := 100 * time.Millisecond
	if began := trial.Load(); began != nil {
		wait += min(time.Since(*began)/4, 10*time.Second)
	}
	later := shard.Deferred(wait/2 + rand.N(wait)) //nolint:gosec // Jitter.
	if !ours {
		return later, false
	}
	ctx, cancel := context.WithTimeout(e.exchanging, e.options.Lease/2)
	defer cancel()
	leased, _ := r.link.shard.PutOnTrial(ctx, r.claimed, r.claimed.Ref(int(job.ctx.index))) // The link reports trouble with Redis.
	return later, leased
}

// failWithout fails the attempt of a run's job in hand, whose handler is not going to return.
func (e *engine) failWithout(r *run, job *Job, err error) {
	r.mu.Lock()
	inHand := job != nil && r.current == job
	r.end = r.next
	r.mu.Unlock()
	var record shard.Record
	if !inHand || record.Decode(r.records[job.ctx.index]) != nil {
		return
	}
	// The handler may still be using its Job, so the backoff and the observer get another.
	standIn := e.newJob(r, int(job.ctx.index), &record, e.now())
	ending := e.conclude(standIn, &record, err, 0)
	e.update(func(now time.Duration) { e.abandon(r, ending, now) })
}

func (e *engine) conclude(job *Job, record *shard.Record, err error, took time.Duration) shard.Ending {
	outcome, ending := e.judge(job, record, err, took)
	if e.options.Observe != nil {
		e.options.Observe(Event{Job: job, Outcome: outcome, Err: err, Took: took})
	}
	return ending
}
