package consumer

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fairshard/fairshard/shard"
)

// Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Retried   Outcome = "retried"
	Snoozed   Outcome = "snoozed"
	Dropped   Outcome = "dropped"
	Dead      Outcome = "dead"
	// Interrupted is for a handler that failed after a shutdown, a lost lease or a cancellation ended its context.
	Interrupted Outcome = "interrupted"
)

// Event describes an attempt that has ended.
type Event struct {
	Job     *Job
	Outcome Outcome
	// Err is what the handler returned, or stands for its panic or timeout.
	Err  error
	Took time.Duration
}

// verdict is an error with which a handler chooses its job's outcome. It may be wrapped.
type verdict struct {
	outcome Outcome
	delay   time.Duration
	cause   error
}

func (v *verdict) Unwrap() error { return v.cause }

func (v *verdict) Error() string {
	if v.cause == nil {
		return string(v.outcome) + " by its handler"
	}
	return v.cause.Error()
}

// Retry fails the attempt, and has the job wait for delay instead of the backoff. With 0 it goes straight behind its
// tenant's waiting jobs. After the last attempt it is a dead letter.
func Retry(delay time.Duration, cause error) error {
	return &verdict{outcome: Retried, delay: delay, cause: cause}
}

// Snooze runs the job again after delay, and spends no attempt.
func Snooze(delay time.Duration) error { return &verdict{outcome: Snoozed, delay: delay} }

// Drop deletes the job, without counting it as a success.
func Drop(cause error) error { return &verdict{outcome: Dropped, cause: cause} }

// DeadLetter makes the job a dead letter now, whatever attempts it has left.
func DeadLetter(cause error) error { return &verdict{outcome: Dead, cause: cause} }

// IsSnooze reports whether a handler's error is from [Snooze], so that middleware can tell it from a failure.
func IsSnooze(err error) bool {
	asked, ok := errors.AsType[*verdict](err)
	return ok && asked.outcome == Snoozed
}

// judge decides what becomes of a job whose handler has returned err after took.
func (e *engine) judge(job *Job, record *shard.Record, err error, took time.Duration) (Outcome, shard.Ending) {
	left := job.ctx.end()
	switch {
	case err == nil && record.KeepResult > 0:
		return Succeeded, shard.Succeeded(record, left.progressed, left.result)
	case err == nil:
		return Succeeded, shard.Succeeded(record, left.progressed, "")
	case left.interrupted != nil:
		return Interrupted, shard.Returned()
	}

	// Sprint survives an Error method that panics, as that of a nil pointer may.
	reason := fmt.Sprint(err)
	asked, ok := errors.AsType[*verdict](err)
	if !ok {
		asked = &verdict{outcome: Retried, delay: e.backoff(job, err)}
	}
	delay := min(max(asked.delay, 0), maxDuration)
	switch {
	case asked.outcome == Snoozed && asked.cause != nil:
		return Snoozed, shard.SnoozedFor(delay, reason)
	case asked.outcome == Snoozed:
		return Snoozed, shard.Snoozed(delay)
	case asked.outcome == Dropped:
		return Dropped, shard.Dropped(record, left.progressed, reason)
	case asked.outcome == Dead || record.Attempts+1 >= e.maxAttempts(record):
	case record.Deadline.IsZero() || job.StartedAt.Add(took+delay).Before(record.Deadline):
		return Retried, shard.Retried(delay, reason)
	}
	e.deaths.log(job, slog.LevelWarn, "job is a dead letter", slog.String("error", reason))
	return Dead, shard.Buried(reason)
}

func (e *engine) backoff(job *Job, err error) (delay time.Duration) {
	defer func() {
		if value := recover(); value != nil {
			e.options.Logger.Error("Backoff panicked; using the default", "panic", value)
			delay = defaultBackoff(job, err)
		}
	}()
	return e.options.Backoff(job, err)
}

func (e *engine) maxAttempts(record *shard.Record) int {
	if record.MaxAttempts > 0 {
		return record.MaxAttempts
	}
	return e.options.MaxAttempts
}
