package fairshard

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

// closeTimeout bounds each step of Close, so that it returns even if Redis is away.
const closeTimeout = time.Second

// Queue is an open queue. It is safe for concurrent use, and works best shared: its enqueues share round trips.
type Queue struct {
	options Options
	client  *cluster.Client
	store   *shard.Store
	outlets []*outlet
	router  *router
	closing sync.Once
}

// Open opens the named queue, and creates it if it is new. rdb is a cluster, Sentinel or single-server client, and
// stays the caller's: the queue makes its own connections with the same settings. Open refuses a server that may
// evict jobs.
func Open(ctx context.Context, rdb redis.UniversalClient, name string, options Options) (*Queue, error) {
	q, err := open(ctx, rdb, name, options)
	if err != nil {
		return nil, fmt.Errorf("open queue %.128q: %w", name, err)
	}
	return q, nil
}

func open(ctx context.Context, rdb redis.UniversalClient, name string, options Options) (q *Queue, err error) {
	q = &Queue{}
	if q.options, err = options.withDefaults(); err != nil {
		return nil, err
	}
	if q.client, err = cluster.New(rdb); err != nil {
		return nil, err
	}
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	if err = q.client.CheckEviction(ctx); err == nil {
		q.store, err = shard.Open(ctx, q.client, shard.Config{
			Prefix: q.options.Prefix, Queue: name, Shards: options.Shards,
			Create: !options.MustExist, Confirm: confirmations[options.Confirmation],
		})
	}
	if err != nil {
		_ = q.client.Close() // It cannot fail.
		return nil, err
	}
	q.router = newRouter(len(q.store.Shards()))
	shared := newGate()
	for _, sh := range q.store.Shards() {
		q.outlets = append(q.outlets, newOutlet(sh, q.options.Timeout, shared))
	}
	return q, nil
}

// bounded gives a context that has no deadline the queue's timeout.
func (q *Queue) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, q.options.Timeout)
}

// Close lets enqueues in flight finish, for up to a second, refuses later ones, and ends the queue's connections and
// goroutines. Stop the queue's consumers first. Close is safe to repeat.
func (q *Queue) Close() error {
	q.closing.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		var outlets sync.WaitGroup
		for _, o := range q.outlets {
			outlets.Go(func() { o.close(ctx) })
		}
		outlets.Wait()
	})
	return q.client.Close()
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.store.Name() }

// Options returns those that the queue was opened with, with the defaults filled in.
func (q *Queue) Options() Options { return q.options }

// Shards returns the number of shards.
func (q *Queue) Shards() int { return len(q.outlets) }

// Store returns the queue's storage, for the packages of this module that build on it. It is no part of the stable
// API, and other programs never need it.
func (q *Queue) Store() *shard.Store { return q.store }

// Keys names the keys of a shard that other programs may use: Ready is the list on which LPUSH makes a tenantless job,
// Processing has an entry for what is running, and Prefix starts them all.
type Keys = shard.Keys

// Location is where a tenant lives.
type Location struct {
	Shard int
	Keys  Keys
	// Node is the address of the primary that serves the shard now.
	Node string
}

// Locate returns a tenant's home shard, with its keys and node.
func (q *Queue) Locate(ctx context.Context, tenant string) (Location, error) {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	topology, err := q.client.Topology(ctx)
	if err != nil {
		return Location{}, fmt.Errorf("locate %q: %w", tenant, err)
	}
	home := q.store.Home(tenant)
	return Location{Shard: home.Index(), Keys: home.Keys(), Node: topology.NodeFor(home.Keys().Ready).Addr}, nil
}

// Stats counts a queue's jobs.
type Stats struct {
	// Waiting jobs are due and unclaimed. They include those that are paused, throttled or behind a key.
	Waiting int64 `json:"waiting"`
	// Running jobs are claimed by a consumer.
	Running int64 `json:"running"`
	// Scheduled jobs are delayed, snoozed or backing off.
	Scheduled int64 `json:"scheduled"`
	// Dead jobs are the dead letters.
	Dead int64 `json:"dead"`
}

// Stats counts the queue's jobs. Each shard is read at one instant, and the cost does not depend on the backlog.
func (q *Queue) Stats(ctx context.Context) (Stats, error) {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	shards, err := q.store.Stats(ctx)
	if err != nil {
		return Stats{}, fmt.Errorf("stats of %q: %w", q.Name(), err)
	}
	var sum Stats
	for _, s := range shards {
		sum = Stats{sum.Waiting + s.Waiting, sum.Running + s.Running, sum.Scheduled + s.Scheduled, sum.Dead + s.Dead}
	}
	return sum, nil
}
