package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

const (
	defaultTimeout      = 10 * time.Second
	defaultShardTimeout = 2 * time.Second

	// trustFor is how long a cached queue is taken to exist without asking.
	trustFor = time.Second
)

// Options configures [New]. The zero value works.
type Options struct {
	// Prefix, MaxPayload, Confirmation and Hooks are those of [fairshard.Options], for every queue that is opened.
	Prefix       string
	MaxPayload   int
	Confirmation fairshard.Confirmation
	Hooks        []fairshard.EnqueueHook
	// Timeout is how long one step keeps trying to reach Redis. The default is 10 s.
	Timeout time.Duration
	// ShardTimeout is how long a summary waits for a shard before it goes on without. The default is 2 s, or Timeout
	// if that is less.
	ShardTimeout time.Duration
}

// Admin reaches all the queues under one prefix. It is safe for concurrent use.
type Admin struct {
	rdb     redis.UniversalClient
	client  *cluster.Client
	options Options

	mu     sync.Mutex
	open   map[string]*cached
	closed bool
}

type cached struct {
	queue    *Queue
	verified time.Time
}

// New returns an Admin. It does no I/O. rdb stays the caller's, and must stay open until [Admin.Close].
func New(rdb redis.UniversalClient, options Options) (*Admin, error) {
	if options.Timeout < 0 || options.ShardTimeout < 0 {
		return nil, fmt.Errorf("%w: Timeout is %v and ShardTimeout %v; neither can be negative", fairshard.ErrInvalid, options.Timeout, options.ShardTimeout)
	}
	options.Prefix = cmp.Or(options.Prefix, shard.DefaultPrefix)
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.ShardTimeout = cmp.Or(options.ShardTimeout, min(options.Timeout, defaultShardTimeout))
	client, err := cluster.New(rdb)
	if err != nil {
		return nil, err
	}
	return &Admin{rdb: rdb, client: client, options: options, open: map[string]*cached{}}, nil
}

// Close closes the Admin and every queue that it has returned. It is safe to repeat.
func (a *Admin) Close() error {
	a.mu.Lock()
	open := a.open
	a.open, a.closed = nil, true
	a.mu.Unlock()
	errs := []error{a.client.Close()}
	for _, c := range open {
		errs = append(errs, c.queue.Close())
	}
	return errors.Join(errs...)
}

// Ping returns nil if Redis answers.
func (a *Admin) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, a.options.ShardTimeout)
	defer cancel()
	_, err := a.client.Topology(ctx)
	return err
}

// Queues returns the names of the queues, in order.
func (a *Admin) Queues(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, a.options.Timeout)
	defer cancel()
	names, err := shard.Queues(ctx, a.client, a.options.Prefix)
	return names, failed("list queues", err)
}

// Queue returns an existing queue, or [fairshard.ErrNoQueue]. Neither it nor an enqueue on the result ever creates
// one. The result is cached and stays the Admin's: ask again for each piece of work, and do not close it.
func (a *Admin) Queue(ctx context.Context, name string) (*Queue, error) {
	if q := a.cached(ctx, name); q != nil {
		return q, nil
	}
	opened, err := a.openQueue(ctx, name, fairshard.Options{MustExist: true})
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, errors.Join(fairshard.ErrClosed, opened.Close())
	}
	if c := a.open[name]; c != nil {
		return c.queue, opened.Close()
	}
	q := newQueue(opened, a.options.Timeout, a.options.ShardTimeout)
	a.open[name] = &cached{queue: q, verified: time.Now()}
	return q, nil
}

// cached returns nil if the queue is not open, or has been deleted since. While that cannot be told, it stands.
func (a *Admin) cached(ctx context.Context, name string) *Queue {
	a.mu.Lock()
	c := a.open[name]
	stale := c != nil && time.Since(c.verified) > trustFor
	if stale {
		c.verified = time.Now()
	}
	a.mu.Unlock()
	if c == nil {
		return nil
	}
	if stale {
		ctx, cancel := context.WithTimeout(ctx, a.options.ShardTimeout/8)
		defer cancel()
		if err := c.queue.store.Verify(ctx); errors.Is(err, fairshard.ErrNoQueue) || errors.Is(err, fairshard.ErrLayout) {
			a.forget(c.queue)
			return nil
		}
	}
	return c.queue
}

func (a *Admin) forget(q *Queue) {
	a.mu.Lock()
	if c := a.open[q.Name()]; c != nil && c.queue == q {
		delete(a.open, q.Name())
	}
	a.mu.Unlock()
	_ = q.Close() // It cannot fail.
}

func (a *Admin) openQueue(ctx context.Context, name string, options fairshard.Options) (*fairshard.Queue, error) {
	ctx, cancel := context.WithTimeout(ctx, a.options.Timeout)
	defer cancel()
	options.Prefix, options.MaxPayload, options.Timeout = a.options.Prefix, a.options.MaxPayload, a.options.Timeout
	options.Confirmation, options.Hooks = a.options.Confirmation, a.options.Hooks
	return fairshard.Open(ctx, a.rdb, name, options)
}

// Create is like [Admin.Queue], but first creates a queue that does not exist. shards is [fairshard.Options.Shards].
func (a *Admin) Create(ctx context.Context, name string, shards int) (*Queue, error) {
	if q := a.cached(ctx, name); q != nil && (shards == 0 || shards == q.Shards()) {
		return q, nil
	}
	// This handle would bring the queue back after a deletion, so it is not the one to keep.
	made, err := a.openQueue(ctx, name, fairshard.Options{Shards: shards})
	if err != nil {
		return nil, err
	}
	_ = made.Close() // It cannot fail.
	return a.Queue(ctx, name)
}

// failed names the operation in an error, if there is one.
func failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}
