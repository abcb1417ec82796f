package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fairshard/fairshard"
)

var (
	errRunning    = errors.New("the group is already running")
	errNotRunning = errors.New("the group is not running")
)

// Group is a pool of workers and the queues that it serves. It is safe for concurrent use.
type Group struct {
	options Options

	mu      sync.Mutex
	members []member
	engine  *engine // nil unless running
}

type member struct {
	queue   *fairshard.Queue
	handler Handler
	weight  int
}

// New returns a group that runs the queue's jobs with handler. It does nothing until [Group.Run].
func New(q *fairshard.Queue, handler Handler, options Options) (*Group, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("new consumer: %w", err)
	}
	g := &Group{options: options}
	if err := g.Add(q, handler, options.Weight); err != nil {
		return nil, err
	}
	return g, nil
}

// Add has a group that is not running serve another queue with the same workers. Busy queues share worker time by
// weight, from 1 to 1,000; 0 means 1. Tenants' limits stay each queue's own.
func (g *Group) Add(q *fairshard.Queue, handler Handler, weight int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case q == nil || handler == nil:
		return fmt.Errorf("%w: a consumer needs a queue and a handler, and one is nil", fairshard.ErrInvalid)
	case weight < 0 || weight > maxWeight:
		return fmt.Errorf("%w: the weight of queue %q is %d; use 1 to %d", fairshard.ErrInvalid, q.Name(), weight, maxWeight)
	case slices.ContainsFunc(g.members, func(m member) bool { return m.queue == q }):
		return fmt.Errorf("%w: the group already serves queue %q", fairshard.ErrInvalid, q.Name())
	case g.engine != nil:
		return fmt.Errorf("add queue %q: %w", q.Name(), errRunning)
	}
	g.members = append(g.members, member{queue: q, handler: handler, weight: max(weight, 1)})
	return nil
}

// Run does jobs until ctx ends, riding out any trouble with Redis. It then claims no more, lets handlers finish
// within the shutdown grace, cancels the rest and hands their jobs back at no cost in attempts, and returns nil.
// Handlers' contexts have the values of ctx. Run fails only if the group is already running, or a queue is closed.
func (g *Group) Run(ctx context.Context) error { return g.run(ctx, false) }

// RunUntilIdle is like [Group.Run], but also stops once no job is running here and none can be claimed. Jobs that are
// scheduled, paused or throttled stay in the queue; those of an expired lease are waited for. If ctx ends first, it
// returns ctx's error. It does not enqueue cron jobs.
func (g *Group) RunUntilIdle(ctx context.Context) error { return g.run(ctx, true) }

func (g *Group) run(ctx context.Context, untilIdle bool) error {
	g.mu.Lock()
	if g.engine != nil {
		g.mu.Unlock()
		return errRunning
	}
	e := newEngine(ctx, g.options, g.members, untilIdle)
	g.engine = e
	g.mu.Unlock()

	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.engine = nil
	}()
	return e.run(ctx)
}

// Health is a group's state, for probes and metrics.
type Health struct {
	// Running is true from the start of Run until it returns.
	Running bool
	// Busy of the Concurrency workers are doing jobs.
	Busy, Concurrency int
	// Err is nil if the group is running and its latest call to each shard succeeded.
	Err error
}

// Health reports on the group, without calling Redis.
func (g *Group) Health() Health {
	g.mu.Lock()
	e := g.engine
	g.mu.Unlock()
	if e == nil {
		return Health{Concurrency: g.options.Concurrency, Err: errNotRunning}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	var failures []error
	for _, l := range e.links {
		if l.failure != nil {
			failures = append(failures, fmt.Errorf("queue %q, shard %d: %w", l.source.store.Name(), l.shard.Index(), l.failure))
		}
	}
	return Health{Running: true, Busy: e.working, Concurrency: e.options.Concurrency, Err: errors.Join(failures...)}
}
