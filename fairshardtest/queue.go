package fairshardtest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// maxRounds is how often Drain moves the clock before it takes the jobs to be endless.
const maxRounds = 1000

// Options configures [New]. The zero value works.
type Options struct {
	// Name is the queue's. The default is "test".
	Name string
	// Start is where the clock starts. The default is the present second.
	Start time.Time
	// Queue is given to [fairshard.Open]. Shards defaults to 1.
	Queue fairshard.Options
	// Consumer is for [Queue.Run] and [Queue.Drain]. Concurrency defaults to 1, and Logger to the test's output.
	Consumer consumer.Options
}

// Queue is a [fairshard.Queue] for one test. The methods that it adds end the test if they fail, so call them from
// the test's goroutine.
type Queue struct {
	*fairshard.Queue
	t        testing.TB
	server   *miniredis.Miniredis
	consumer consumer.Options

	mu    sync.Mutex
	now   time.Time
	order map[string]int // of each job, by ID
}

// New returns an empty queue on a server of its own. Both are closed when the test ends.
func New(t testing.TB, options Options) *Queue {
	t.Helper()
	q := &Queue{t: t, server: miniredis.RunT(t), consumer: options.Consumer, order: map[string]int{}}
	q.now = cmp.Or(options.Start, time.Now().Truncate(time.Second))
	q.server.SetTime(q.now)
	q.consumer.Concurrency = cmp.Or(q.consumer.Concurrency, 1)
	q.consumer.Logger = cmp.Or(q.consumer.Logger, slog.New(slog.NewTextHandler(t.Output(), nil)))

	rdb := redis.NewClient(&redis.Options{Addr: q.server.Addr()})
	t.Cleanup(func() { _ = rdb.Close() })
	options.Queue.Shards = cmp.Or(options.Queue.Shards, 1)
	options.Queue.Hooks = append(slices.Clip(options.Queue.Hooks), q.noteOrder)
	var err error
	q.Queue, err = fairshard.Open(t.Context(), rdb, cmp.Or(options.Name, "test"), options.Queue)
	q.must(err)
	t.Cleanup(func() { _ = q.Close() })
	return q
}

// Run runs jobs until none can be claimed, those that handlers enqueue included, and returns how each attempt ended,
// in order. The clock stays still, so a job that is delayed, backing off or throttled stays in the queue.
func (q *Queue) Run(handler consumer.Handler) []consumer.Event {
	q.t.Helper()
	var mu sync.Mutex
	var events []consumer.Event
	options := q.consumer
	options.Observe = func(event consumer.Event) {
		if q.consumer.Observe != nil {
			q.consumer.Observe(event)
		}
		mu.Lock()
		defer mu.Unlock()
		events = append(events, event)
	}
	group, err := consumer.New(q.Queue, handler, options)
	q.must(err)
	q.must(group.RunUntilIdle(q.t.Context()))
	mu.Lock()
	defer mu.Unlock()
	return slices.Clip(events)
}

// Drain is like [Queue.Run], but whenever jobs are only waiting for time to pass, it advances the clock for them. It
// returns when every job has ended, is a dead letter, or is paused with no end. Jobs that go on for 1,000 advances
// fail the test.
func (q *Queue) Drain(handler consumer.Handler) []consumer.Event {
	q.t.Helper()
	var events []consumer.Event
	for range maxRounds {
		events = append(events, q.Run(handler)...)
		stats, err := q.Stats(q.t.Context())
		q.must(err)
		due := q.nextTimer()
		if stats.Waiting+stats.Scheduled == 0 || due.IsZero() {
			return events
		}
		q.Advance(max(due.Sub(q.Now()), time.Microsecond))
	}
	q.t.Fatalf("fairshardtest: jobs are still coming due after %d advances of the clock; use Run and Advance", maxRounds)
	return nil
}

func (q *Queue) noteOrder(context.Context, string, []fairshard.Job) (map[string]string, func([]fairshard.Receipt)) {
	return nil, func(receipts []fairshard.Receipt) {
		for _, receipt := range receipts {
			q.position(receipt.ID)
		}
	}
}

// position returns a job's place in the order in which jobs were first seen.
func (q *Queue) position(id string) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, seen := q.order[id]; !seen {
		q.order[id] = len(q.order)
	}
	return q.order[id]
}

func (q *Queue) must(err error) {
	q.t.Helper()
	if err != nil {
		q.t.Fatalf("fairshardtest: %v", err)
	}
}
