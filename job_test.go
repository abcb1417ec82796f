package fairshard_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
)

func TestKeyIsHeldThroughRetriesAndSnoozes(t *testing.T) {
	k := newKit(t)
	k.add(fairshard.Job{Tenant: "acme", Key: "a", Kind: "flake"})
	k.add(fairshard.Job{Tenant: "acme", Key: "a", Kind: "snooze"})
	last := k.add(fairshard.Job{Tenant: "acme", Key: "a", Kind: "last", Priority: fairshard.High})
	k.add(fairshard.Job{Tenant: "acme", Key: "b", Kind: "other key"})
	snoozed := false
	handler := func(ctx context.Context, job *consumer.Job) error {
		if job.Kind == "snooze" && !snoozed {
			snoozed = true
			return consumer.Snooze(time.Hour)
		}
		return byKind(ctx, job)
	}

	wantKinds(t, k.Run(handler), "flake", "other key")
	k.add(fairshard.Job{Tenant: "globex", Key: "a", Kind: "other tenant"})
	wantKinds(t, k.Run(handler), "other tenant")
	k.expect(last, fairshard.Blocked)
	wantKinds(t, k.Drain(handler), "flake", "snooze", "snooze", "last")
}

func TestKeyPassesOnHoweverItsHolderEnds(t *testing.T) {
	k := newKit(t)
	holder := k.add(fairshard.Job{Tenant: "acme", Key: "a", Kind: "cancelled", Delay: time.Hour})
	for _, kind := range []string{"drop", "bury", "fail", "ok"} {
		k.add(fairshard.Job{Tenant: "acme", Key: "a", Kind: kind, MaxAttempts: 1})
	}
	wantKinds(t, k.Run(byKind))
	_, err := k.Cancel(t.Context(), holder)
	k.must(err)
	wantKinds(t, k.Run(byKind), "drop", "bury", "fail", "ok")
}

func TestJobBehindAKeyKeepsItsOwnDelay(t *testing.T) {
	k := newKit(t)
	k.add(fairshard.Job{Key: "a", Kind: "first"})
	k.add(fairshard.Job{Key: "a", Kind: "late", Delay: time.Hour})
	k.add(fairshard.Job{Key: "a", Kind: "last"})
	wantKinds(t, k.Run(byKind), "first")
	k.Advance(time.Hour)
	wantKinds(t, k.Run(byKind), "late", "last")
}

func TestIDIsStoredOnceWhileItsJobExistsAndForItsWindow(t *testing.T) {
	k := newKit(t)
	job := fairshard.Job{Tenant: "acme", ID: "order-7", DedupeFor: time.Hour}
	first := k.add(job)
	wantDuplicate := func(when string) {
		t.Helper()
		if receipt, err := k.Enqueue(t.Context(), job); err != nil || !receipt.Duplicate || receipt.ID != first.ID {
			t.Fatalf("%s: got %+v, %v; want a duplicate of %s", when, receipt, err, first.ID)
		}
	}
	k.add(fairshard.Job{Tenant: "globex", ID: job.ID})
	k.add(fairshard.Job{Tenant: "acmeorder", ID: "-7"})
	k.Advance(2 * time.Hour)
	wantDuplicate("while it waits")
	wantKinds(t, k.Run(byKind), "", "", "")

	k.add(fairshard.Job{Tenant: "globex", ID: job.ID})
	k.Advance(time.Hour - time.Second)
	wantDuplicate("inside the window")
	k.Advance(time.Second)
	k.add(job)
}

func TestDeadLetterKeepsItsID(t *testing.T) {
	k := newKit(t)
	job := fairshard.Job{ID: "x", Kind: "bury"}
	k.add(job)
	k.Run(byKind)
	if receipt, err := k.Enqueue(t.Context(), job); err != nil || !receipt.Duplicate {
		t.Fatalf("got %+v, %v; want a duplicate", receipt, err)
	}
}

func TestPrioritiesOrderATenantsJobs(t *testing.T) {
	k := newKit(t)
	k.add(fairshard.Job{Tenant: "acme", Kind: "low", Priority: fairshard.Low})
	k.add(fairshard.Job{Tenant: "acme", Kind: "normal"})
	k.add(fairshard.Job{Tenant: "acme", Kind: "high 1", Priority: fairshard.High})
	k.add(fairshard.Job{Tenant: "acme", Kind: "high 2", Priority: fairshard.High})
	wantKinds(t, k.Run(byKind), "high 1", "high 2", "normal", "low")
}

func TestPriorityBuysNoShare(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{})
	jobs := slices.Repeat([]fairshard.Job{{Tenant: "pushy", Priority: fairshard.High}}, 30)
	if _, err := q.EnqueueBatch(t.Context(), append(jobs, fairshard.Job{Tenant: "meek", Priority: fairshard.Low})); err != nil {
		t.Fatal(err)
	}
	events := q.Run(byKind)
	if at := slices.IndexFunc(events, func(e consumer.Event) bool { return e.Job.Tenant == "meek" }); at < 0 || at > 5 {
		t.Errorf("the low-priority tenant ran at position %d", at)
	}
}

func TestJobsWaitForTheirTime(t *testing.T) {
	k := newKit(t)
	k.add(fairshard.Job{Tenant: "acme", Kind: "at", RunAt: k.Now().Add(2 * time.Hour)})
	k.add(fairshard.Job{Tenant: "acme", Kind: "after", Delay: time.Hour})
	k.add(fairshard.Job{Tenant: "acme", Kind: "overdue", RunAt: k.Now().Add(-time.Hour)})
	k.Advance(time.Hour - time.Millisecond)
	wantKinds(t, k.Run(byKind), "overdue")
	k.Advance(time.Millisecond)
	wantKinds(t, k.Run(byKind), "after")
	k.Advance(time.Hour)
	wantKinds(t, k.Run(byKind), "at")
}

func TestJobPastItsDeadlineIsDeadAndNeverStarts(t *testing.T) {
	k := newKit(t)
	job := k.add(fairshard.Job{Deadline: k.Now().Add(time.Minute)})
	k.Advance(time.Hour)
	k.Run(func(context.Context, *consumer.Job) error { t.Error("the handler ran"); return nil })
	if info := k.expect(job, fairshard.Dead); info.Error != "its deadline passed before it could run" {
		t.Errorf("the reason is %q", info.Error)
	}
}

func TestJobsOwnTimeoutAttemptsAndHeadersApply(t *testing.T) {
	k := newKit(t)
	headers := map[string]string{"trace": "abc", "": "\x00\xff"}
	job := k.add(fairshard.Job{Timeout: 10 * time.Millisecond, MaxAttempts: 2, Headers: headers})
	events := k.Drain(func(ctx context.Context, _ *consumer.Job) error {
		<-ctx.Done()
		return ctx.Err()
	})
	wantKinds(t, events, "", "")
	for _, event := range events {
		if !errors.Is(event.Err, consumer.ErrTimeout) || !maps.Equal(event.Job.Headers, headers) {
			t.Errorf("attempt %d ended with %v and headers %q", event.Job.Attempt, event.Err, event.Job.Headers)
		}
	}
	k.expect(job, fairshard.Dead)
}

func TestBackoffIsPluggable(t *testing.T) {
	q := fairshardtest.New(t, fairshardtest.Options{Consumer: consumer.Options{
		Backoff: func(job *consumer.Job, _ error) time.Duration { return time.Duration(job.Attempt) * time.Hour },
	}})
	start := q.Now()
	kit{q, t}.add(fairshard.Job{Kind: "fail", MaxAttempts: 4})
	q.Drain(byKind)
	if took := q.Now().Sub(start); took != 6*time.Hour {
		t.Errorf("four attempts took %v, want 1 + 2 + 3 hours", took)
	}
}
