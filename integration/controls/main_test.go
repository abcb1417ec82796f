// Package controls tests tenants' limits, plans, pauses and Spread, with running consumers on a real cluster.
package controls

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

const (
	shards = 4
	// promised is how soon a change takes effect.
	promised = time.Second
	// quiet is how long to watch for what must not happen.
	quiet = 300 * time.Millisecond
)

var (
	servers *harness.Servers
	queues  atomic.Int64
	noEnd   time.Time
)

func TestMain(m *testing.M) {
	worker.Serve()
	slog.SetLogLoggerLevel(slog.LevelError)
	var err error
	if servers, err = harness.Start(context.Background(), harness.Options{}); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	servers.Close()
	os.Exit(code)
}

// queue is a test's own queue. Its helpers end the test on an error.
type queue struct {
	*fairshard.Queue
	t   testing.TB
	ctx context.Context
	rdb redis.UniversalClient
}

func newQueue(t testing.TB) queue {
	return openQueue(t, servers.Client(t), fmt.Sprint("q", queues.Add(1)))
}

func openQueue(t testing.TB, rdb redis.UniversalClient, name string) queue {
	q, err := fairshard.Open(t.Context(), rdb, name, fairshard.Options{Shards: shards})
	harness.Must(t, err)
	t.Cleanup(func() { q.Close() })
	return queue{Queue: q, t: t, ctx: t.Context(), rdb: rdb}
}

// through opens the queue again, by way of a proxy.
func (q queue) through(proxy *harness.Proxy) queue {
	options := servers.ClientOptions()
	options.Dialer = proxy.Dial
	q.t.Cleanup(proxy.Close)
	return openQueue(q.t, harness.Connect(q.t, options), q.Name())
}

func (q queue) must(err error) {
	q.t.Helper()
	harness.Must(q.t, err)
}

func (q queue) set(name string, policy tenant.Policy) {
	q.t.Helper()
	q.must(q.SetPolicy(q.ctx, name, policy))
}

func (q queue) controls(name string) fairshard.Controls {
	q.t.Helper()
	controls, err := q.Controls(q.ctx, name)
	q.must(err)
	return controls
}

func (q queue) fill(name string, count int) []fairshard.Receipt {
	q.t.Helper()
	receipts, err := q.EnqueueBatch(q.ctx, slices.Repeat([]fairshard.Job{{Tenant: name}}, count))
	q.must(err)
	return receipts
}

func (q queue) stats() fairshard.Stats {
	q.t.Helper()
	stats, err := q.Stats(q.ctx)
	q.must(err)
	return stats
}

func (q queue) await(within time.Duration, want fairshard.Stats) {
	q.t.Helper()
	harness.Eventually(q.t, within, func() error {
		if got := q.stats(); got != want {
			return fmt.Errorf("the queue has %+v, not %+v", got, want)
		}
		return nil
	})
}

// settlesAt waits for the counts, and checks that they stay.
func (q queue) settlesAt(within time.Duration, want fairshard.Stats) {
	q.t.Helper()
	q.await(within, want)
	time.Sleep(quiet)
	if got := q.stats(); got != want {
		q.t.Fatalf("the queue went on from %+v to %+v", want, got)
	}
}

func (q queue) awaitEmpty() {
	q.t.Helper()
	q.await(harness.Patience, fairshard.Stats{})
}

// consume runs two groups until the test ends, or stop is called.
func (q queue) consume(handler consumer.Handler) (stop func()) {
	var groups []*consumer.Group
	for range 2 {
		group, err := consumer.New(q.Queue, handler, consumer.Options{Concurrency: 16, ShutdownGrace: time.Millisecond})
		q.must(err)
		groups = append(groups, group)
	}
	return run(q.t, groups...)
}

func run(t testing.TB, groups ...*consumer.Group) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, group := range groups {
		running.Go(func() {
			if err := group.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func succeed(context.Context, *consumer.Job) error { return nil }

func hang(ctx context.Context, _ *consumer.Job) error {
	<-ctx.Done()
	return ctx.Err()
}

// gate holds each job until the test lets it go.
type gate chan struct{}

func (g gate) handle(ctx context.Context, _ *consumer.Job) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) pass(jobs int) {
	for range jobs {
		g <- struct{}{}
	}
}

// gauge counts the handlers that run at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

func (g *gauge) highest() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak
}

func (g *gauge) taking(d time.Duration) consumer.Handler {
	return func(context.Context, *consumer.Job) error {
		g.add(1)
		defer g.add(-1)
		time.Sleep(d)
		return nil
	}
}
