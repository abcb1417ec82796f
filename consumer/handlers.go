package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
)

const (
	unknownKindLife = 24 * time.Hour
	// These come before the two times in the last error of a job of an unknown kind, where the mux reads them back.
	firstSeen, nextTry = ": first seen at ", ", next try at "
)

// ErrUnknownKind is the error of an attempt at a job for whose kind a [Mux] has no handler.
var ErrUnknownKind = errors.New("no handler for kind")

// Mux has a handler for each kind of job. Give its Handle method to [New], and do not change it after that.
type Mux map[string]Handler

// Handle calls the handler for the job's kind. If there is none, as when a rolling deploy has reached the producer
// first, it snoozes the job at no cost in attempts, for 1 s at first and up to 5 min. A job that has found no handler
// for a day is a dead letter.
func (m Mux) Handle(ctx context.Context, job *Job) error {
	if handler := m[job.Kind]; handler != nil {
		return handler(ctx, job)
	}
	since := unknownSince(job)
	age := job.StartedAt.Sub(since)
	if age >= unknownKindLife {
		return DeadLetter(fmt.Errorf("%w %.64q in a day", ErrUnknownKind, job.Kind))
	}
	delay := min(max(age/2, time.Second), 5*time.Minute)
	note := fmt.Errorf("%w %.64q%s", ErrUnknownKind, job.Kind, firstSeen+stamp(since)+nextTry+stamp(job.StartedAt.Add(delay)))
	return &verdict{outcome: Snoozed, delay: delay, cause: note}
}

// unknownSince returns when the job began to find no handler. Its age would not do: a job that was delayed for a week
// deserves the same day's grace. A note is stale if the job came due well after its next try, since only a handler
// that knew the kind can have snoozed it until then.
func unknownSince(job *Job) time.Time {
	var first, next string
	rest, noted := strings.CutPrefix(job.LastError, ErrUnknownKind.Error())
	if at := strings.LastIndex(rest, firstSeen); noted && at >= 0 {
		first, next, _ = strings.Cut(rest[at+len(firstSeen):], nextTry)
	}
	since, badSince := time.Parse(time.RFC3339, first)
	due, badDue := time.Parse(time.RFC3339, next)
	if badSince != nil || badDue != nil || job.StartedAt.Add(-job.Waited).After(due.Add(time.Minute)) {
		return job.StartedAt
	}
	return since
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// JSON returns a handler that decodes each payload into a T for handle. A job whose payload cannot be decoded is a
// dead letter at once, with the reason. Fields that T lacks are ignored.
func JSON[T any](handle func(ctx context.Context, job *Job, payload T) error) Handler {
	return func(ctx context.Context, job *Job) error {
		var payload T
		if err := json.Unmarshal(job.Payload, &payload); err != nil {
			return DeadLetter(fmt.Errorf("decode the payload as %T: %w", payload, err))
		}
		return handle(ctx, job, payload)
	}
}

// Register adds a [JSON] handler for a typed kind. It panics if the mux has one for that kind already.
func Register[T any](m Mux, kind fairshard.Kind[T], handle func(ctx context.Context, job *Job, payload T) error) {
	if m[string(kind)] != nil {
		panic(fmt.Sprintf("consumer: two handlers for kind %q", string(kind)))
	}
	m[string(kind)] = JSON(handle)
}

// Middleware wraps a handler. To keep the handler's choice of outcome, it returns the handler's error or wraps it.
type Middleware func(next Handler) Handler

// Chain wraps a handler in middleware. The first is the outermost.
func Chain(handler Handler, middleware ...Middleware) Handler {
	for _, wrap := range slices.Backward(middleware) {
		handler = wrap(handler)
	}
	return handler
}
