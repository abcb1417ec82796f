package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
)

type email struct{ To string }

const sendEmail fairshard.Kind[email] = "send-email"

func queueWith(t *testing.T, jobs ...fairshard.Job) *fairshardtest.Queue {
	t.Helper()
	q := fairshardtest.New(t, fairshardtest.Options{})
	if _, err := q.EnqueueBatch(t.Context(), jobs); err != nil {
		t.Fatal(err)
	}
	return q
}

func wantOutcomes(t *testing.T, events []consumer.Event, want ...consumer.Outcome) {
	t.Helper()
	if !slices.EqualFunc(events, want, func(e consumer.Event, o consumer.Outcome) bool { return e.Outcome == o }) {
		t.Fatalf("got %v, want %v", events, want)
	}
}

func TestTypedHandlerGetsItsPayloadAndBuriesWhatItCannotDecode(t *testing.T) {
	job, err := sendEmail.Job("acme", email{To: "ada"})
	if err != nil {
		t.Fatal(err)
	}
	raw := func(payload string) fairshard.Job {
		return fairshard.Job{Tenant: "acme", Kind: string(sendEmail), Payload: []byte(payload)}
	}
	q := queueWith(t, job, raw(`{"To":"bob","New":1}`), raw(`{"To":7}`), raw(""))
	var sent []string
	mux := consumer.Mux{}
	consumer.Register(mux, sendEmail, func(_ context.Context, _ *consumer.Job, e email) error {
		sent = append(sent, e.To)
		return nil
	})
	wantOutcomes(t, q.Run(mux.Handle), consumer.Succeeded, consumer.Succeeded, consumer.Dead, consumer.Dead)
	if reason := q.Jobs()[0].Error; !slices.Equal(sent, []string{"ada", "bob"}) || !strings.Contains(reason, "email.To") {
		t.Errorf("sent to %q, and the first dead letter says %q", sent, reason)
	}
	if _, err := fairshard.Kind[chan int]("bad").Job("", nil); !errors.Is(err, fairshard.ErrInvalid) {
		t.Errorf("encoding a channel gave %v", err)
	}
}

func TestRegisteringAKindTwicePanics(t *testing.T) {
	mux, handle := consumer.Mux{}, func(context.Context, *consumer.Job, email) error { return nil }
	consumer.Register(mux, sendEmail, handle)
	defer func() {
		if value := recover(); !strings.Contains(fmt.Sprint(value), "send-email") {
			t.Errorf("recovered %v", value)
		}
	}()
	consumer.Register(mux, sendEmail, handle)
}

func TestUnknownKindHasADayFromFirstSightAtNoCost(t *testing.T) {
	const week = 7 * 24 * time.Hour
	q, old := queueWith(t, fairshard.Job{Kind: "new", Delay: week, MaxAttempts: 1}), consumer.Mux{}
	for _, wait := range []time.Duration{week, time.Second, 12 * time.Hour, 11 * time.Hour} {
		q.Advance(wait)
		wantOutcomes(t, q.Run(old.Handle), consumer.Snoozed)
	}
	if job := q.Jobs()[0]; job.Attempts != 0 || !strings.HasPrefix(job.Error, `no handler for kind "new"`) {
		t.Errorf("the job is %+v", job)
	}
	q.Advance(time.Hour + time.Minute)
	events := q.Run(old.Handle)
	wantOutcomes(t, events, consumer.Dead)
	if !errors.Is(events[0].Err, consumer.ErrUnknownKind) {
		t.Errorf("the reason is %v", events[0].Err)
	}

	if _, err := q.RunNow(t.Context(), fairshard.Selector{ID: events[0].Job.ID}); err != nil {
		t.Fatal(err)
	}
	wantOutcomes(t, q.Run(old.Handle), consumer.Snoozed)
}

func TestUnknownKindsDayStartsAgainOnceAHandlerHasKnownIt(t *testing.T) {
	q, old := queueWith(t, fairshard.Job{Kind: "new"}), consumer.Mux{}
	upgraded := consumer.Mux{"new": func(context.Context, *consumer.Job) error { return consumer.Snooze(48 * time.Hour) }}
	wantOutcomes(t, q.Run(old.Handle), consumer.Snoozed)
	q.Advance(time.Minute)
	wantOutcomes(t, q.Run(upgraded.Handle), consumer.Snoozed)
	q.Advance(48 * time.Hour)
	wantOutcomes(t, q.Run(old.Handle), consumer.Snoozed)
}

func TestMiddlewareRunsOutermostFirstAndKeepsTheOutcome(t *testing.T) {
	named := func(name string) consumer.Middleware {
		return func(next consumer.Handler) consumer.Handler {
			return func(ctx context.Context, job *consumer.Job) error { return fmt.Errorf("%s: %w", name, next(ctx, job)) }
		}
	}
	drop := func(context.Context, *consumer.Job) error { return consumer.Drop(errors.New("spam")) }
	events := queueWith(t, fairshard.Job{}).Run(consumer.Chain(drop, named("outer"), named("inner")))
	wantOutcomes(t, events, consumer.Dropped)
	if got := events[0].Err.Error(); got != "outer: inner: spam" {
		t.Errorf("got %q", got)
	}
}

func TestOversizedResultAndProgressAreRefused(t *testing.T) {
	events := queueWith(t, fairshard.Job{}).Run(func(ctx context.Context, job *consumer.Job) error {
		for _, err := range []error{job.SetResult(make([]byte, 1<<20+1)), job.SetProgress(ctx, make([]byte, 16<<10+1))} {
			if !errors.Is(err, fairshard.ErrInvalid) {
				t.Errorf("got %v", err)
			}
		}
		return nil
	})
	wantOutcomes(t, events, consumer.Succeeded)
}
