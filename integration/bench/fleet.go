package main

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// open opens a queue until the scope ends.
func (t *trial) open(rdb redis.UniversalClient, name string, options fairshard.Options) *fairshard.Queue {
	q, err := fairshard.Open(t.ctx, rdb, name, options)
	t.check(err)
	t.cleanup(func() { q.Close() })
	return q
}

// consume runs a group with default options until stop is called or the scope ends.
func (t *trial) consume(q *fairshard.Queue, workers int, handle consumer.Handler) (stop func()) {
	group, err := consumer.New(q, handle, consumer.Options{Concurrency: workers})
	t.check(err)
	return t.background(1, func(ctx context.Context, _ int) error { return group.Run(ctx) })
}

// background calls do from n goroutines, whose context ends when stop is called or the scope ends. An error before
// that fails the trial.
func (t *trial) background(n int, do func(ctx context.Context, i int) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if err := do(ctx, i); err != nil && ctx.Err() == nil {
				t.fail(err)
			}
		})
	}
	stop = func() {
		cancel()
		all.Wait()
	}
	t.cleanup(stop)
	return stop
}

// startGap is the time between the starts of a fleet's consumers.
const startGap = 5 * time.Millisecond

// fleet describes consumers in this process. Each is a group with a Queue and connections of its own, so they share
// nothing but Redis.
type fleet struct {
	// shards is the queue's Shards option.
	shards int
	// consumers each have the same number of workers.
	consumers, workers int
	// connect, if set, makes the i-th consumer's client.
	connect func(i int) redis.UniversalClient
}

func (f fleet) size() int { return f.consumers * f.workers }

// newQueue opens a new queue for the fleet.
func (f fleet) newQueue(t *trial) *fairshard.Queue {
	return t.open(t.client(), t.name("queue"), fairshard.Options{Shards: f.shards})
}

// start runs the consumers until the scope ends. The context that handle gets ends then too.
func (f fleet) start(t *trial, q *fairshard.Queue, handle func(ctx context.Context, tenant string, payload []byte)) {
	over, end := context.WithCancel(t.ctx)
	t.cleanup(end)
	groups := make([]*consumer.Group, f.consumers)
	shared := t.client()
	for i := range groups {
		rdb := shared
		if f.connect != nil {
			rdb = f.connect(i)
		}
		var err error
		groups[i], err = consumer.New(t.open(rdb, q.Name(), fairshard.Options{}), func(_ context.Context, job *consumer.Job) error {
			handle(over, job.Tenant, job.Payload)
			return nil
		}, consumer.Options{Concurrency: f.workers})
		t.check(err)
	}
	stop := t.background(len(groups), func(_ context.Context, i int) error {
		pause(over, time.Duration(i)*startGap)
		return groups[i].Run(over)
	})
	t.cleanup(func() {
		end()
		stop()
	})
	t.sleep(time.Duration(len(groups)) * startGap)
}
