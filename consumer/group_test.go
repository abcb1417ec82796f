package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

type rig struct {
	t   *testing.T
	rdb *redis.Client
	q   *fairshard.Queue
}

func newRig(t *testing.T, shards int) *rig {
	t.Helper()
	return rigOn(t, shards, &redis.Options{Addr: miniredis.RunT(t).Addr()})
}

func rigOn(t *testing.T, shards int, options *redis.Options) *rig {
	t.Helper()
	rdb := redis.NewClient(options)
	q, err := fairshard.Open(t.Context(), rdb, "email", fairshard.Options{Shards: shards})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(q.Close(), rdb.Close()) })
	return &rig{t: t, rdb: rdb, q: q}
}

func (r *rig) enqueue(jobs ...fairshard.Job) {
	r.t.Helper()
	if _, err := r.q.EnqueueBatch(r.t.Context(), jobs); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) group(handler consumer.Handler, options consumer.Options) *consumer.Group {
	r.t.Helper()
	options.Logger = slog.New(slog.DiscardHandler)
	group, err := consumer.New(r.q, handler, options)
	if err != nil {
		r.t.Fatal(err)
	}
	return group
}

func (r *rig) drain(handler consumer.Handler, options consumer.Options) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	group := r.group(handler, options)
	if err := group.RunUntilIdle(ctx); err != nil {
		r.t.Fatal(err)
	}
}

// start runs a group until the returned function is called.
func (r *rig) start(handler consumer.Handler, options consumer.Options) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	group, done := r.group(handler, options), make(chan error, 1)
	go func() { done <- group.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) wantStats(want fairshard.Stats) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		got, err := r.q.Stats(r.t.Context())
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("stats = %+v, %v; want %+v", got, err, want)
		}
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(20 * time.Second):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func TestEachTenantsJobsRunOnceAndInOrder(t *testing.T) {
	r := newRig(t, 3)
	tenants := []string{"acme", "{x}:y z", "\x00\xff", "été"}
	want := map[string][]string{}
	var jobs []fairshard.Job
	for i := range 1200 {
		job := fairshard.Job{Tenant: tenants[i%len(tenants)], Payload: fmt.Append(nil, i)}
		jobs, want[job.Tenant] = append(jobs, job), append(want[job.Tenant], string(job.Payload))
	}
	r.enqueue(jobs...)

	got := map[string][]string{}
	r.drain(func(_ context.Context, job *consumer.Job) error {
		if got[job.Tenant] = append(got[job.Tenant], string(job.Payload)); len(got[job.Tenant]) == 100 {
			time.Sleep(200 * time.Millisecond) // Long enough for the jobs fetched ahead to be handed back.
		}
		return nil
	}, consumer.Options{Concurrency: 1})
	for _, name := range tenants {
		if !slices.Equal(got[name], want[name]) {
			t.Errorf("tenant %q ran %v", name, got[name])
		}
	}
	r.wantStats(fairshard.Stats{})
}

func TestLargeAndSmallPayloadsArriveWhole(t *testing.T) {
	r := newRig(t, 1)
	var want, got []string
	for i, size := range []int{0, 40 << 10, 1, 4 << 20, 31 << 10, 1 << 20} {
		want = append(want, strings.Repeat(string(rune('a'+i)), size))
		r.enqueue(fairshard.Job{Tenant: "acme", Payload: []byte(want[i])})
	}
	r.drain(func(_ context.Context, job *consumer.Job) error {
		got = append(got, string(job.Payload))
		return nil
	}, consumer.Options{Concurrency: 1})
	if !slices.Equal(got, want) {
		t.Errorf("%d payloads arrived, not the %d sent", len(got), len(want))
	}
}

func TestOutcomes(t *testing.T) {
	boom := errors.New("boom")
	for name, c := range map[string]struct {
		first     func(context.Context) error
		outcomes  []consumer.Outcome
		attempt   int
		lastError string
		stats     fairshard.Stats
	}{
		"error":   {func(context.Context) error { return boom }, []consumer.Outcome{"retried", "succeeded"}, 2, "boom", fairshard.Stats{}},
		"panic":   {func(context.Context) error { panic("oh") }, []consumer.Outcome{"retried", "succeeded"}, 2, "panic: oh", fairshard.Stats{}},
		"goexit":  {func(context.Context) error { runtime.Goexit(); return nil }, []consumer.Outcome{"retried", "succeeded"}, 2, "Goexit", fairshard.Stats{}},
		"timeout": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, []consumer.Outcome{"retried", "succeeded"}, 2, "ran out of time", fairshard.Stats{}},
		"snooze":  {func(context.Context) error { return consumer.Snooze(0) }, []consumer.Outcome{"snoozed", "succeeded"}, 1, "", fairshard.Stats{}},
		"later":   {func(context.Context) error { return consumer.Retry(time.Hour, boom) }, []consumer.Outcome{"retried"}, 1, "", fairshard.Stats{Scheduled: 1}},
		"drop":    {func(context.Context) error { return consumer.Drop(boom) }, []consumer.Outcome{"dropped"}, 1, "", fairshard.Stats{}},
		"dead":    {func(context.Context) error { return fmt.Errorf("x: %w", consumer.DeadLetter(boom)) }, []consumer.Outcome{"dead"}, 1, "", fairshard.Stats{Dead: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.enqueue(fairshard.Job{Tenant: "acme"})
			var outcomes []consumer.Outcome
			var last *consumer.Job
			r.drain(func(ctx context.Context, job *consumer.Job) error {
				if last = job; len(outcomes) == 0 {
					return c.first(ctx)
				}
				return nil
			}, consumer.Options{
				Timeout: 200 * time.Millisecond,
				Backoff: func(*consumer.Job, error) time.Duration { return 0 },
				Observe: func(event consumer.Event) { outcomes = append(outcomes, event.Outcome) },
			})
			if !slices.Equal(outcomes, c.outcomes) || last.Attempt != c.attempt || !strings.Contains(last.LastError, c.lastError) {
				t.Errorf("outcomes %v, last attempt %d after %q", outcomes, last.Attempt, last.LastError)
			}
			r.wantStats(c.stats)
		})
	}
}

func TestLastAttemptMakesADeadLetter(t *testing.T) {
	r := newRig(t, 1)
	r.enqueue(fairshard.Job{MaxAttempts: 3}, fairshard.Job{Deadline: time.Now().Add(-time.Second)})
	var runs atomic.Int32
	r.drain(func(context.Context, *consumer.Job) error {
		runs.Add(1)
		return consumer.Retry(0, nil)
	}, consumer.Options{})
	if runs.Load() != 3 {
		t.Errorf("ran %d times, want 3", runs.Load())
	}
	r.wantStats(fairshard.Stats{Dead: 2})
}

func TestPushedAndDelayedJobsWakeAnIdleGroup(t *testing.T) {
	r := newRig(t, 4)
	ran := make(chan *consumer.Job, 2)
	r.start(func(_ context.Context, job *consumer.Job) error { ran <- job; return nil }, consumer.Options{})

	r.rdb.LPush(t.Context(), "jobs:{email:3}:ready", "job:1001")
	if job := receive(t, ran); string(job.Payload) != "job:1001" || job.Tenant != "" {
		t.Errorf("got %+v", job)
	}
	sent := time.Now()
	r.enqueue(fairshard.Job{Tenant: "acme", Delay: 150 * time.Millisecond})
	if receive(t, ran); time.Since(sent) < 150*time.Millisecond {
		t.Errorf("ran after %v", time.Since(sent))
	}
	r.wantStats(fairshard.Stats{})
}

func TestStopHandsBackJobsAtNoCost(t *testing.T) {
	r := newRig(t, 1)
	r.enqueue(fairshard.Job{Tenant: "heeds"}, fairshard.Job{Tenant: "ignores"})
	started, release, cause := make(chan bool, 2), make(chan bool), make(chan error, 1)
	defer close(release)
	stop := r.start(func(ctx context.Context, job *consumer.Job) error {
		if started <- true; job.Tenant == "ignores" {
			<-release
			return nil
		}
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return ctx.Err()
	}, consumer.Options{ShutdownGrace: 50 * time.Millisecond})
	receive(t, started)
	receive(t, started)
	if n := r.rdb.LLen(t.Context(), "jobs:{email:0}:processing").Val(); n < 2 {
		t.Errorf("processing has %d entries while two handlers run", n)
	}
	stop()
	if err := receive(t, cause); !errors.Is(err, consumer.ErrShutdown) {
		t.Errorf("cause = %v", err)
	}
	r.wantStats(fairshard.Stats{Waiting: 2})
	r.drain(func(_ context.Context, job *consumer.Job) error {
		if job.Attempt != 1 {
			t.Errorf("attempt %d", job.Attempt)
		}
		return nil
	}, consumer.Options{})
}

func TestHandlerThatIgnoresItsTimeoutIsReplaced(t *testing.T) {
	r := newRig(t, 1)
	r.enqueue(fairshard.Job{Tenant: "a", Kind: "hang", MaxAttempts: 1, Timeout: time.Millisecond}, fairshard.Job{Tenant: "a"})
	release := make(chan bool)
	defer close(release)
	r.drain(func(_ context.Context, job *consumer.Job) error {
		if job.Kind == "hang" {
			<-release
		}
		return nil
	}, consumer.Options{Concurrency: 1})
	r.wantStats(fairshard.Stats{Dead: 1})
}

func TestRunEndsWhenItsQueueIsClosed(t *testing.T) {
	r := newRig(t, 1)
	group := r.group(func(context.Context, *consumer.Job) error { return nil }, consumer.Options{})
	_ = r.q.Close()
	if err := group.Run(t.Context()); !errors.Is(err, fairshard.ErrClosed) {
		t.Errorf("Run = %v", err)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	r := newRig(t, 1)
	for name, options := range map[string]consumer.Options{
		"Concurrency": {Concurrency: -1}, "Lease": {Lease: time.Microsecond}, "Timeout": {Timeout: -1},
		"ShutdownGrace": {ShutdownGrace: -1}, "MaxAttempts": {MaxAttempts: -1}, "MaxTenantShare": {MaxTenantShare: 50},
		"weight": {Weight: -1},
	} {
		_, err := consumer.New(r.q, func(context.Context, *consumer.Job) error { return nil }, options)
		if !errors.Is(err, fairshard.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
