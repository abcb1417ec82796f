package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
)

// rig is a queue of three shards on miniredis, whose helpers end the test on an error.
type rig struct {
	*admin.Queue
	t      *testing.T
	ctx    context.Context
	admin  *admin.Admin
	server *miniredis.Miniredis
	rdb    *redis.Client
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, ctx: t.Context(), server: miniredis.RunT(t)}
	r.rdb = redis.NewClient(&redis.Options{Addr: r.server.Addr()})
	t.Cleanup(func() { r.rdb.Close() })
	r.admin = r.newAdmin(admin.Options{Timeout: time.Minute, ShardTimeout: time.Minute})
	r.Queue = must(r.admin.Create(r.ctx, "email", 3))
	return r
}

func (r *rig) newAdmin(options admin.Options) *admin.Admin {
	a := must(admin.New(r.rdb, options))
	r.t.Cleanup(func() { a.Close() })
	return a
}

// must panics, since a call with two results cannot also be given the test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) enqueue(jobs ...fairshard.Job) (ids []string) {
	for _, receipt := range must(r.EnqueueBatch(r.ctx, jobs)) {
		ids = append(ids, receipt.ID)
	}
	return ids
}

func (r *rig) enqueueMany(n int, job fairshard.Job) []string {
	return r.enqueue(slices.Repeat([]fairshard.Job{job}, n)...)
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			r.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (r *rig) stats() fairshard.Stats { return must(r.Stats(r.ctx)) }

// consume runs a group until stop is called or the test ends.
func (r *rig) consume(options consumer.Options, handle consumer.Handler) (stop func()) {
	options.Logger, options.ShutdownGrace = slog.New(slog.DiscardHandler), 50*time.Millisecond
	group := must(consumer.New(r.Queue.Queue, handle, options))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := group.Run(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// bury makes dead letters of jobs, each with its payload for an error. The queue must have no other job to run.
func (r *rig) bury(jobs ...fairshard.Job) []string {
	want := r.stats().Dead + int64(len(jobs))
	ids := r.enqueue(jobs...)
	defer r.consume(consumer.Options{Concurrency: 16}, func(_ context.Context, job *consumer.Job) error {
		return consumer.DeadLetter(errors.New(string(job.Payload)))
	})()
	r.await("dead letters", func() bool { return r.stats().Dead == want })
	return ids
}

func hang(ctx context.Context, _ *consumer.Job) error {
	<-ctx.Done()
	return ctx.Err()
}

// all follows a listing to its end.
func (r *rig) all(f admin.Filter, page admin.Page) (jobs []admin.Job) {
	for {
		listing := must(r.List(r.ctx, f, page))
		if page.Limit > 0 && len(listing.Jobs) > page.Limit {
			r.t.Fatalf("a page has %d jobs, over its limit of %d", len(listing.Jobs), page.Limit)
		}
		if jobs, page.Cursor = append(jobs, listing.Jobs...), listing.Next; page.Cursor == "" {
			return jobs
		}
	}
}

func idsOf(jobs []admin.Job) (ids []string) {
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

func (r *rig) keysWith(part string) []string {
	return slices.DeleteFunc(r.server.Keys(), func(key string) bool { return !strings.Contains(key, part) })
}
