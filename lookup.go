package fairshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const maxPollInterval = 250 * time.Millisecond

// State is where a job is in its life.
type State = shard.State

// The states. The last three are seen only for as long as the job's [Job.KeepResult].
const (
	Waiting   = shard.Waiting
	Blocked   = shard.Blocked // behind another job with its key
	Scheduled = shard.Scheduled
	Running   = shard.Running
	Dead      = shard.Dead
	Succeeded = shard.StateSucceeded
	Dropped   = shard.StateDropped
	Cancelled = shard.StateCancelled
)

// Selector names one of a tenant's jobs, by ID or by CallerID. It never matches another tenant's job, so a service
// may take either from a request, provided that it sets Tenant itself.
type Selector struct {
	Tenant string
	// ID is the [Receipt.ID], and CallerID is the [Job.ID]. Set one.
	ID, CallerID string
}

// JobInfo describes a job at one instant. Its times are by Redis's clock.
type JobInfo struct {
	// ID is that of the job's receipt.
	ID    string
	State State
	// Job is the job as it was enqueued, without Delay and RunAt. Once it has ended only Tenant is left, unless it is
	// a dead letter.
	Job        Job
	EnqueuedAt time.Time
	// At is when a scheduled job is due, or when a dead or ended one stopped.
	At time.Time
	// Attempts counts the attempts that failed. Error is why the last one did, or why the job was dropped.
	Attempts int
	Error    string
	// Progress is the handler's latest report, and Result is what it left when it succeeded.
	Progress, Result []byte
}

// Lookup describes a job in any state, or returns [ErrNoJob]. Its cost does not depend on the backlog.
func (q *Queue) Lookup(ctx context.Context, job Selector) (JobInfo, error) {
	sh, found, err := q.find(ctx, job)
	if err != nil {
		return JobInfo{}, job.failed("look up", err)
	}
	return describe(sh, &found), nil
}

// Cancel deletes a job or dead letter, and returns the state that it was in. A [Running] job has its context
// cancelled, keeps its key until its handler returns, and never runs again. For a job that has already ended, the
// error is [ErrNoJob].
func (q *Queue) Cancel(ctx context.Context, job Selector) (State, error) {
	return q.steer(ctx, "cancel", job, (*shard.Shard).CancelOne)
}

// RunNow ends a job's delay or backoff, or gives a dead letter new attempts, and returns the state that it was in.
// The job still waits for its turn, its key and its tenant's limits. For a job that has ended, the error is [ErrNoJob].
func (q *Queue) RunNow(ctx context.Context, job Selector) (State, error) {
	return q.steer(ctx, "run", job, (*shard.Shard).RunOneNow)
}

func (q *Queue) steer(ctx context.Context, verb string, job Selector, act func(*shard.Shard, context.Context, shard.Ref) (State, error)) (state State, err error) {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	sh, found, err := q.find(ctx, job)
	if err == nil {
		state, err = act(sh, ctx, found.Ref)
	}
	return state, job.failed(verb, err)
}

// Wait blocks until a job has [Succeeded], or is [Dropped], [Cancelled] or [Dead], and describes it. A job that did
// not succeed is no error: check the State. The job needs a [Job.KeepResult]. Wait polls, ever less often, and sees
// the end within 250 ms. Only ctx limits how long it waits.
func (q *Queue) Wait(ctx context.Context, job Selector) (JobInfo, error) {
	sh, found, err := q.find(ctx, job)
	for err == nil && !stopped(found.State) {
		if err = q.awaitEnd(ctx, sh, &found); err == nil {
			sh, found, err = q.find(ctx, Selector{Tenant: job.Tenant, ID: shard.JobID(sh.Index(), found.Ref)})
		}
	}
	if err != nil {
		return JobInfo{}, job.failed("wait for", err)
	}
	return describe(sh, &found), nil
}

func (q *Queue) awaitEnd(ctx context.Context, sh *shard.Shard, job *shard.Found) error {
	if job.Record.KeepResult == 0 {
		return fmt.Errorf("%w: the job has no KeepResult, so it will leave no outcome", ErrInvalid)
	}
	for start := time.Now(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond + min(time.Since(start)/4, job.Record.KeepResult/4, maxPollInterval-time.Millisecond)):
		}
		poll, cancel := q.bounded(ctx)
		ended, err := sh.Ended(poll, job)
		cancel()
		if ended || err != nil && !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrUnknown) {
			return err
		}
	}
}

func stopped(state State) bool {
	return state == Dead || state == Succeeded || state == Dropped || state == Cancelled
}

func (q *Queue) find(ctx context.Context, job Selector) (*shard.Shard, shard.Found, error) {
	if (job.ID == "") == (job.CallerID == "") {
		return nil, shard.Found{}, fmt.Errorf("%w: set one of ID and CallerID", ErrInvalid)
	}
	if len(job.Tenant) > tenant.MaxNameLength || len(job.CallerID) > maxLabelLength {
		return nil, shard.Found{}, ErrNoJob
	}
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	sh, selector := q.store.Home(cmp.Or(job.Tenant, job.CallerID)), shard.Selector{Tenant: job.Tenant, CallerID: job.CallerID}
	switch index, ref, ok := shard.ParseJobID(job.ID); {
	case ok && index < q.Shards():
		sh, selector.Ref = q.store.Shards()[index], ref
	case job.ID != "":
		return nil, shard.Found{}, fmt.Errorf("%w: that is not a receipt's ID; for the ID in a Job, use CallerID", ErrNoJob)
	}
	found, err := sh.Lookup(ctx, selector)
	if err == nil && found.Record.Tenant != job.Tenant {
		return nil, shard.Found{}, ErrNoJob
	}
	return sh, found, err
}

func (s Selector) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s job %.64q of %.64q: %w", verb, s.ID+s.CallerID, s.Tenant, err)
}

func describe(sh *shard.Shard, found *shard.Found) JobInfo {
	info := JobInfo{
		ID: shard.JobID(sh.Index(), found.Ref), State: found.State, Job: jobOf(&found.Record), At: found.At,
		EnqueuedAt: found.Record.Enqueued, Attempts: found.Record.Attempts, Error: found.Record.Error,
	}
	if found.Progress != "" {
		info.Progress = []byte(found.Progress)
	}
	switch {
	case found.Result == "":
	case found.State == Succeeded:
		info.Result = []byte(found.Result)
	default:
		info.Error = found.Result
	}
	return info
}

// jobOf is the inverse of [Job.record].
func jobOf(r *shard.Record) Job {
	return Job{
		Tenant: r.Tenant, Payload: r.Payload, Kind: r.Kind, Headers: r.Headers, ID: r.CallerID, DedupeFor: r.DedupeFor,
		Key: r.Key, Priority: Priority(r.Priority), Batch: r.Batch, Deadline: r.Deadline, Timeout: r.Timeout,
		MaxAttempts: r.MaxAttempts, KeepResult: r.KeepResult,
	}
}
