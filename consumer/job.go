package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/fairshard/fairshard"
)

const (
	maxResult   = 1 << 20
	maxProgress = 16 << 10
)

// Handler does one job. Returning nil acknowledges it. An error, a panic or a timeout retries it after a backoff,
// until its last attempt makes it a dead letter. [Retry], [Snooze], [Drop] and [DeadLetter] ask for the rest.
//
// A job can run more than once, so a handler should be safe to repeat. [context.Cause] says why its context ended.
type Handler func(ctx context.Context, job *Job) error

// Job is one attempt at a job. Its times are by Redis's clock.
type Job struct {
	// ID is that of the job's receipt, and CallerID is the one that it was enqueued with, if any.
	ID, CallerID string

	Queue, Tenant, Kind, Key, Batch string
	Payload                         []byte
	Headers                         map[string]string

	// Attempt counts from 1. Snoozes, shutdowns and lost leases do not raise it.
	Attempt, MaxAttempts int
	// LastError is the text of the last failure, up to 1,024 bytes.
	LastError string

	EnqueuedAt, StartedAt time.Time
	// Waited is how long the job had been due when this attempt started.
	Waited time.Duration

	ctx jobContext
}

// SetResult leaves a result of up to 1 MiB, to be stored if this attempt succeeds and the job has a KeepResult.
func (j *Job) SetResult(result []byte) error {
	if len(result) > maxResult {
		return fmt.Errorf("%w: the result is %d bytes, over the limit of %d", fairshard.ErrInvalid, len(result), maxResult)
	}
	if r := j.ctx.run; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		j.ctx.extras().result = string(result)
	}
	return nil
}

// SetProgress stores up to 16 KiB for those who look the job up while it exists. Each call is a round trip.
func (j *Job) SetProgress(ctx context.Context, progress []byte) error {
	if len(progress) > maxProgress {
		return fmt.Errorf("%w: the progress is %d bytes, over the limit of %d", fairshard.ErrInvalid, len(progress), maxProgress)
	}
	r := j.ctx.run
	if r == nil {
		return nil // A Job made by hand, as in a handler's unit test, has nowhere to report.
	}
	r.mu.Lock()
	j.ctx.extras().progressed = true
	ended := j.ctx.ended
	r.mu.Unlock()

	leased, err := false, error(nil)
	if !ended {
		leased, err = r.link.shard.SetProgress(ctx, r.claimed, r.claimed.Ref(int(j.ctx.index)), string(progress))
	}
	if err == nil && !leased {
		err = ErrLeaseLost
	}
	if err != nil {
		return fmt.Errorf("set progress of job %s: %w", j.ID, err)
	}
	return nil
}
