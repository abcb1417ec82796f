package fairshard_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

func TestLookupReturnsTheJobByEitherID(t *testing.T) {
	k := newKit(t)
	job := fairshard.Job{
		Tenant: "acme", Payload: []byte("\x00body"), Kind: "fail", Headers: map[string]string{"a": "b"}, ID: "mine",
		DedupeFor: time.Minute, Key: "k", Priority: fairshard.Low, Deadline: k.Now().Add(time.Hour), Timeout: time.Minute,
		MaxAttempts: 3, KeepResult: time.Hour,
	}
	byReceipt := k.add(job)
	for _, selector := range []fairshard.Selector{byReceipt, {Tenant: "acme", CallerID: "mine"}} {
		if info := k.expect(selector, fairshard.Waiting); info.ID != byReceipt.ID || !reflect.DeepEqual(info.Job, job) {
			t.Errorf("by %v: got %+v", selector, info)
		}
	}
	k.Run(byKind)
	if info := k.expect(byReceipt, fairshard.Scheduled); info.Attempts != 1 || info.Error != "broken" || !info.At.After(k.Now()) {
		t.Errorf("after a failure: got %+v", info)
	}
}

func TestOneTenantCannotReachAnothersJob(t *testing.T) {
	k := newKit(t)
	live := k.add(fairshard.Job{Tenant: "acme", ID: "live", Delay: time.Hour, KeepResult: time.Hour})
	ended := k.add(fairshard.Job{Tenant: "acme", ID: "ended", KeepResult: time.Hour})
	k.Run(byKind)
	for _, intruder := range []string{"", "globex", "acme "} {
		for _, selector := range []fairshard.Selector{{ID: live.ID}, {ID: ended.ID}, {CallerID: "live"}, {CallerID: "ended"}} {
			selector.Tenant = intruder
			k.expectGone(selector)
			_, cancel := k.Cancel(t.Context(), selector)
			_, run := k.RunNow(t.Context(), selector)
			_, wait := k.Wait(t.Context(), selector)
			for _, err := range []error{cancel, run, wait} {
				wantError(t, err, fairshard.ErrNoJob, "")
			}
		}
	}
	k.expect(live, fairshard.Scheduled)
}

func TestBadSelectorsAreExplained(t *testing.T) {
	k := newKit(t)
	for _, selector := range []fairshard.Selector{{}, {ID: "a", CallerID: "b"}} {
		_, err := k.Lookup(t.Context(), selector)
		wantError(t, err, fairshard.ErrInvalid, "one of ID and CallerID")
	}
	for _, id := range []string{"order-7", "4-AAAAAAAAAAAAA00a", "-1-AAAAAAAAAAAAA00a"} {
		_, err := k.Lookup(t.Context(), fairshard.Selector{ID: id})
		wantError(t, err, fairshard.ErrNoJob, "use CallerID")
	}
	k.expectGone(fairshard.Selector{ID: "0-AAAAAAAAAAAAA00a"})
}

func TestTenantlessJobIsFoundByItsID(t *testing.T) {
	k := newKit(t)
	for i := range 8 {
		byID := fairshard.Selector{CallerID: fmt.Sprint("id", i/2)}
		job := k.add(fairshard.Job{ID: byID.CallerID, KeepResult: time.Hour})
		if info := k.expect(byID, fairshard.Waiting); info.ID != job.ID {
			t.Fatalf("found %s, want %s", info.ID, job.ID)
		}
		_, err := k.Cancel(t.Context(), byID)
		k.must(err)
		if info := k.expect(byID, fairshard.Cancelled); info.ID != job.ID {
			t.Fatalf("found %s, want the latest to end, %s", info.ID, job.ID)
		}
		k.Advance(time.Second)
	}
}

func TestCancelRemovesAJobInAnyState(t *testing.T) {
	k := newKit(t)
	jobs := map[fairshard.State]fairshard.Selector{fairshard.Dead: k.add(fairshard.Job{Tenant: "acme", Kind: "bury"})}
	k.Run(byKind)
	jobs[fairshard.Waiting] = k.add(fairshard.Job{Tenant: "acme", Key: "k"})
	jobs[fairshard.Blocked] = k.add(fairshard.Job{Tenant: "acme", Key: "k"})
	jobs[fairshard.Scheduled] = k.add(fairshard.Job{Tenant: "acme", Delay: time.Hour})
	for _, want := range []fairshard.State{fairshard.Blocked, fairshard.Waiting, fairshard.Scheduled, fairshard.Dead} {
		if was, err := k.Cancel(t.Context(), jobs[want]); was != want || err != nil {
			t.Errorf("got %q, %v; want %s", was, err, want)
		}
		_, err := k.Cancel(t.Context(), jobs[want])
		wantError(t, err, fairshard.ErrNoJob, jobs[want].ID)
	}
	wantKinds(t, k.Drain(byKind))
	if stats, err := k.Stats(t.Context()); stats != (fairshard.Stats{}) || err != nil {
		t.Errorf("stats are %+v, %v", stats, err)
	}
}

func TestCancelEndsARunningJobsContextAndItNeverReruns(t *testing.T) {
	k := newKit(t)
	job := k.add(fairshard.Job{Tenant: "acme", KeepResult: time.Hour})
	started, causes := make(chan error, 2), make(chan error, 2)
	k.serve(func(ctx context.Context, job *consumer.Job) error {
		started <- job.SetProgress(ctx, []byte("half"))
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return consumer.Retry(0, ctx.Err())
	})
	k.must(<-started)
	if info := k.expect(job, fairshard.Running); string(info.Progress) != "half" {
		t.Errorf("progress is %q", info.Progress)
	}
	if was, err := k.Cancel(t.Context(), job); was != fairshard.Running || err != nil {
		t.Fatalf("got %q, %v", was, err)
	}
	if cause := <-causes; !errors.Is(cause, consumer.ErrCancelled) {
		t.Errorf("the context ended with %v", cause)
	}
	if info, err := k.Wait(t.Context(), job); info.State != fairshard.Cancelled || err != nil || len(started) > 0 {
		t.Errorf("got %+v, %v, and %d more starts", info, err, len(started))
	}
}

func TestRunNowEndsADelayAndRedrivesADeadLetter(t *testing.T) {
	k := newKit(t)
	dead := k.add(fairshard.Job{Tenant: "acme", Kind: "fail", MaxAttempts: 1})
	delayed := k.add(fairshard.Job{Tenant: "acme", Kind: "holder", Key: "k", Delay: time.Hour})
	blocked := k.add(fairshard.Job{Tenant: "acme", Kind: "follower", Key: "k", Delay: time.Hour})
	wantKinds(t, k.Run(byKind), "fail")
	runNow := func(job fairshard.Selector, want fairshard.State) {
		t.Helper()
		if was, err := k.RunNow(t.Context(), job); was != want || err != nil {
			t.Fatalf("got %q, %v; want %s", was, err, want)
		}
	}
	runNow(blocked, fairshard.Blocked)
	wantKinds(t, k.Run(byKind))
	runNow(dead, fairshard.Dead)
	runNow(delayed, fairshard.Scheduled)
	runNow(delayed, fairshard.Waiting)
	events := k.Run(byKind)
	wantKinds(t, events, "fail", "holder", "follower")
	if events[0].Job.Attempt != 1 {
		t.Errorf("the redriven job is at attempt %d", events[0].Job.Attempt)
	}
}

func TestResultIsKeptOnlyForItsTime(t *testing.T) {
	k := newKit(t)
	kept := fairshard.Selector{Tenant: "acme", CallerID: "kept"}
	k.add(fairshard.Job{Tenant: "acme", ID: "kept", Payload: []byte("4 2"), KeepResult: time.Hour})
	plain := k.add(fairshard.Job{Tenant: "acme", Payload: []byte("secret")})
	k.Run(byKind)
	k.expectGone(plain)
	k.Advance(time.Hour - time.Second)
	if info := k.expect(kept, fairshard.Succeeded); string(info.Result) != "4 2" || info.Error != "" {
		t.Errorf("got %+v", info)
	}
	_, err := k.Cancel(t.Context(), kept)
	wantError(t, err, fairshard.ErrNoJob, "")
	k.Advance(time.Second)
	k.expectGone(kept)
}

func TestWaitReportsHowAJobEnded(t *testing.T) {
	k := newKit(t)
	release := make(chan struct{})
	k.serve(func(ctx context.Context, job *consumer.Job) error {
		<-release
		return byKind(ctx, job)
	})
	for kind, want := range map[string]string{"ok": "succeeded 42 ", "drop": "dropped  not wanted", "bury": "dead  hopeless"} {
		job := k.add(fairshard.Job{Tenant: "acme", Kind: kind, Payload: []byte("42"), Priority: fairshard.High, KeepResult: time.Hour})
		time.AfterFunc(100*time.Millisecond, func() { release <- struct{}{} })
		info, err := k.Wait(t.Context(), job)
		if got := fmt.Sprintf("%s %s %s", info.State, info.Result, info.Error); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestWaitEndsWithItsContextAndNeedsAKeptResult(t *testing.T) {
	k := newKit(t)
	_, err := k.Wait(t.Context(), k.add(fairshard.Job{}))
	wantError(t, err, fairshard.ErrInvalid, "KeepResult")

	job := k.add(fairshard.Job{KeepResult: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err = k.Wait(ctx, job); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
