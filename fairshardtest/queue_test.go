package fairshardtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
	"github.com/fairshard/fairshard/tenant"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func enqueue(t *testing.T, q *fairshardtest.Queue, jobs ...fairshard.Job) {
	t.Helper()
	_, err := q.EnqueueBatch(t.Context(), jobs)
	must(t, err)
}

func succeed(context.Context, *consumer.Job) error { return nil }

func TestJobsAreListedInTheOrderEnqueued(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{Queue: fairshard.Options{Shards: 4}})
	must(t, q.SetCron(t.Context(), fairshard.Cron{Name: "c", Spec: "@every 1h", Job: fairshard.Job{Kind: "tick"}}))
	enqueue(t, q, fairshard.Job{Tenant: "z", Kind: "soon", Delay: time.Minute}, fairshard.Job{Tenant: "a", Kind: "late", Delay: 2 * time.Hour})
	q.Advance(time.Hour)
	enqueue(t, q, fairshard.Job{Tenant: "m", Kind: "last"})
	var got []string
	for _, job := range q.Jobs() {
		got = append(got, fmt.Sprint(job.Job.Kind, " ", job.State))
	}
	if want := []string{"soon waiting", "late scheduled", "tick waiting", "last waiting"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunIncludesWhatHandlersEnqueue(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{})
	enqueue(t, q, fairshard.Job{})
	events := q.Run(func(ctx context.Context, job *consumer.Job) (err error) {
		if len(job.Payload) < 3 {
			_, err = q.Enqueue(ctx, fairshard.Job{Payload: append(job.Payload, 'x')})
		}
		return err
	})
	if len(events) != 4 || len(q.Jobs()) != 0 {
		t.Errorf("%d jobs ran, and %d are left", len(events), len(q.Jobs()))
	}
}

func TestRatesRefillOnlyAsTheClockMoves(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{})
	must(t, q.SetPolicy(t.Context(), "acme", tenant.Policy{Rate: 1, Burst: 2}))
	enqueue(t, q, slices.Repeat([]fairshard.Job{{Tenant: "acme"}}, 6)...)
	start, burst := q.Now(), len(q.Run(succeed))
	q.Advance(time.Second)
	next, rest := len(q.Run(succeed)), len(q.Drain(succeed))
	if took := q.Now().Sub(start); burst != 2 || next != 1 || rest != 3 || took != 4*time.Second {
		t.Errorf("ran %d, %d and %d jobs, in %v", burst, next, rest, took)
	}
}

func TestDrainGoesThroughEveryRetryAndStopsAtAnEndlessPause(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{})
	must(t, q.Pause(t.Context(), q.Now().Add(time.Hour)))
	must(t, q.PauseTenant(t.Context(), "held", time.Time{}))
	enqueue(t, q, fairshard.Job{Tenant: "acme"}, fairshard.Job{Tenant: "held"})
	events := q.Drain(func(context.Context, *consumer.Job) error { return errors.New("broken") })
	if jobs := q.Jobs(); len(events) != 25 || jobs[0].State != fairshard.Dead || jobs[1].State != fairshard.Waiting {
		t.Errorf("%d attempts left %+v", len(events), jobs)
	}
}
