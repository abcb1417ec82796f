// Package format_test checks that data stored in each released format still opens and drains.
package format_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// ran collects the jobs that a consumer is given, by payload.
type ran struct {
	mu    sync.Mutex
	order []string
	jobs  map[string]*consumer.Job
}

func (r *ran) handle(_ context.Context, job *consumer.Job) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.order, r.jobs[string(job.Payload)] = append(r.order, string(job.Payload)), job
	return nil
}

func (r *ran) all(payloads []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Sorted(slices.Values(r.order)); !slices.Equal(got, slices.Sorted(slices.Values(payloads))) {
		return fmt.Errorf("ran %q, want %q", got, payloads)
	}
	return nil
}

func TestFormat1OpensWholeAndDrains(t *testing.T) {
	ctx, rdb := t.Context(), harness.New(t, harness.Options{}).Client(t)
	restore(t, rdb, "testdata/format1.jsonl")
	q, err := fairshard.Open(ctx, rdb, "email", fairshard.Options{MustExist: true})
	harness.Must(t, err)
	defer q.Close()

	stats, err := q.Stats(ctx)
	if want := (fairshard.Stats{Waiting: 12, Running: 1, Scheduled: 2, Dead: 1}); err != nil || stats != want || q.Shards() != 2 {
		t.Fatalf("%d shards with %+v, %v; want 2 with %+v", q.Shards(), stats, err, want)
	}
	named := func(id string) fairshard.Selector { return fairshard.Selector{Tenant: "acme", CallerID: id} }
	for id, want := range map[string]fairshard.State{
		"done": fairshard.Succeeded, "dead": fairshard.Dead, "retrying": fairshard.Scheduled, "running": fairshard.Running,
		"behind": fairshard.Blocked, "later": fairshard.Scheduled, "full": fairshard.Waiting,
	} {
		info, err := q.Lookup(ctx, named(id))
		if err != nil || info.State != want || id == "done" && string(info.Result) != "42" || id == "running" && string(info.Progress) != "half" {
			t.Errorf("job %s is %+v, %v; want it %s", id, info, err, want)
		}
	}
	if receipt, err := q.Enqueue(ctx, fairshard.Job{Tenant: "acme", ID: "done"}); err != nil || !receipt.Duplicate {
		t.Errorf("an ID within its window got %+v, %v", receipt, err)
	}
	controls, err := q.Controls(ctx, "acme")
	if want := (tenant.Policy{Weight: 3, MaxConcurrency: 5}); err != nil || controls.Effective.Weight != want.Weight || controls.Effective.MaxConcurrency != want.MaxConcurrency {
		t.Errorf("acme has %+v, %v; want %+v", controls, err, want)
	}
	for _, id := range []string{"dead", "retrying", "later"} {
		_, err := q.RunNow(ctx, named(id))
		harness.Must(t, err)
	}

	got := &ran{jobs: map[string]*consumer.Job{}}
	group, err := consumer.New(q, got.handle, consumer.Options{Concurrency: 1, Lease: time.Second})
	harness.Must(t, err)
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- group.Run(running) }()
	want := []string{
		"dead", "retrying", "running", "behind", "later", "full", "high", "normal", "low", "member", "finisher",
		"tenantless", "pushed", "moved", "spread 0", "spread 1", "tick",
	}
	harness.Eventually(t, 30*time.Second, func() error { return got.all(want) })
	harness.Must(t, q.ResumeTenant(ctx, oddName))
	harness.Eventually(t, 30*time.Second, func() error { return got.all(append(want, "\x00paused\xff")) })
	stop()
	harness.Must(t, <-stopped)

	for _, pair := range [][2]string{{"high", "normal"}, {"normal", "low"}, {"running", "behind"}, {"member", "finisher"}} {
		if slices.Index(got.order, pair[0]) > slices.Index(got.order, pair[1]) {
			t.Errorf("%s ran before %s", pair[1], pair[0])
		}
	}
	if job := got.jobs["full"]; job.Kind != "invoice" || job.Headers["trace"] != "abc" || job.MaxAttempts != 7 {
		t.Errorf("the job with every field came back as %+v", job)
	}
	if job := got.jobs["retrying"]; job.Attempt != 2 || job.LastError != "try later" {
		t.Errorf("the retried job came back as %+v", job)
	}
	if stats, err := q.Stats(ctx); err != nil || stats != (fairshard.Stats{}) {
		t.Errorf("after the drain: %+v, %v", stats, err)
	}
}

const (
	oddName = "a {b}: c\x00"
	century = 99 * 365 * 24 * time.Hour
)

// TestWriteDataSet makes the data set of a new format. Those of released formats must never be written again.
func TestWriteDataSet(t *testing.T) {
	if *writeFlag == "" {
		t.Skip("runs only with -write FILE")
	}
	ctx, rdb := t.Context(), harness.New(t, harness.Options{}).Client(t)
	q, err := fairshard.Open(ctx, rdb, "email", fairshard.Options{Shards: 2})
	harness.Must(t, err)
	enqueue := func(payload string, job fairshard.Job) {
		job.Payload = []byte(payload)
		_, err := q.Enqueue(ctx, job)
		harness.Must(t, err)
	}
	harness.Must(t, errors.Join(
		q.SetPlan(ctx, "pro", tenant.Policy{Weight: 3}), q.SetPolicy(ctx, "acme", tenant.Policy{Plan: "pro", MaxConcurrency: 5}),
		q.SetPolicy(ctx, "whale", tenant.Policy{Spread: true, Rate: 100}), q.PauseTenant(ctx, oddName, time.Time{}),
	))
	enqueue("done", fairshard.Job{Tenant: "acme", ID: "done", DedupeFor: century, KeepResult: century})
	enqueue("dead", fairshard.Job{Tenant: "acme", ID: "dead"})
	enqueue("retrying", fairshard.Job{Tenant: "acme", ID: "retrying"})
	enqueue("running", fairshard.Job{Tenant: "acme", ID: "running", Key: "endpoint"})

	// This consumer's queue is closed under it, as if it had died with a job in hand.
	doomed, err := fairshard.Open(ctx, rdb, "email", fairshard.Options{})
	harness.Must(t, err)
	reported := make(chan error, 1)
	group, err := consumer.New(doomed, func(ctx context.Context, job *consumer.Job) error {
		switch job.CallerID {
		case "done":
			return job.SetResult([]byte("42"))
		case "dead":
			return consumer.DeadLetter(errors.New("no such address"))
		case "retrying":
			return consumer.Retry(century, errors.New("try later"))
		}
		reported <- job.SetProgress(ctx, []byte("half"))
		<-ctx.Done()
		return ctx.Err()
	}, consumer.Options{Lease: time.Second, ShutdownGrace: time.Millisecond})
	harness.Must(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- group.Run(ctx) }()
	harness.Must(t, <-reported)
	harness.Eventually(t, 10*time.Second, func() error {
		if stats, err := q.Stats(ctx); err != nil || stats != (fairshard.Stats{Running: 1, Scheduled: 1, Dead: 1}) {
			return errors.Join(err, fmt.Errorf("the counts are %+v", stats))
		}
		return nil
	})
	harness.Must(t, doomed.Close())
	if err := <-stopped; !errors.Is(err, fairshard.ErrClosed) {
		t.Fatalf("the consumer ended with %v", err)
	}

	enqueue("behind", fairshard.Job{Tenant: "acme", ID: "behind", Key: "endpoint"})
	enqueue("later", fairshard.Job{Tenant: "acme", ID: "later", Delay: century})
	enqueue("full", fairshard.Job{
		Tenant: "acme", ID: "full", Kind: "invoice", Headers: map[string]string{"trace": "abc"}, MaxAttempts: 7,
		Timeout: time.Minute, Deadline: time.Now().Add(century),
	})
	enqueue("cancelled", fairshard.Job{Tenant: "globex", ID: "cancelled"})
	enqueue("low", fairshard.Job{Tenant: "globex", Priority: fairshard.Low})
	enqueue("normal", fairshard.Job{Tenant: "globex"})
	enqueue("high", fairshard.Job{Tenant: "globex", Priority: fairshard.High})
	_, err = q.Cancel(ctx, fairshard.Selector{Tenant: "globex", CallerID: "cancelled"})
	harness.Must(t, errors.Join(err, q.OpenBatch(ctx, "initech", "import", &fairshard.Job{Tenant: "initech", Payload: []byte("finisher")})))
	enqueue("member", fairshard.Job{Tenant: "initech", Batch: "import"})
	enqueue("tenantless", fairshard.Job{})
	enqueue("spread 0", fairshard.Job{Tenant: "whale"})
	enqueue("spread 1", fairshard.Job{Tenant: "whale"})
	enqueue("\x00paused\xff", fairshard.Job{Tenant: oddName})
	harness.Must(t, errors.Join(
		q.SealBatch(ctx, "initech", "import"),
		// The ID makes it one job, however many ticks have been missed.
		q.SetCron(ctx, fairshard.Cron{Name: "often", Spec: "@every 1s", Job: fairshard.Job{Tenant: "acme", ID: "tick", DedupeFor: century, Payload: []byte("tick")}}),
		rdb.LPush(ctx, "jobs:{email:0}:ready", "pushed").Err(), rdb.LPush(ctx, "jobs:{email:1}:processing", "moved").Err(), q.Close(),
	))
	dump(t, rdb, *writeFlag)
}
