package consumer

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// source is one queue of a running group. The engine's lock guards what changes.
type source struct {
	engine  *engine
	index   int
	store   *shard.Store
	handler Handler
	links   []*link

	scheduler *tenant.Scheduler
	rung      []*link // may have new work, oldest first
	runnable  int     // links whose shard has said that it has work
	held      int     // links whose shard has work only for tenants that have their fill of this consumer
	claiming  int     // links with a claim in flight
	spread    map[string]int

	presence
}

func newSource(e *engine, index int, m member) *source {
	store := m.queue.Store()
	s := &source{
		engine: e, index: index, store: store, handler: m.handler, scheduler: tenant.NewScheduler(len(store.Shards())),
		spread: map[string]int{}, presence: newPresence(),
	}
	for _, sh := range store.Shards() {
		s.links = append(s.links, newLink(s, sh))
	}
	return s
}

// contenders is about how many shards want workers.
func (s *source) contenders() int {
	count := s.runnable
	for _, l := range s.rung {
		if l.callable() {
			count++
		}
	}
	return max(count, s.claiming)
}

// nextLink returns the link to offer room to: first one that may have a newly active tenant, then the one in turn.
func (s *source) nextLink() *link {
	if i := slices.IndexFunc(s.rung, (*link).callable); i >= 0 {
		return s.rung[i]
	}
	if s.runnable == 0 {
		return nil
	}
	if i, ok := s.scheduler.Next(s.slack(), func(i int) bool { return s.links[i].callable() }); ok {
		return s.links[i]
	}
	return nil
}

// slack is the worker time by which a shard may be served ahead of its turn, for the sake of fewer calls. In a large fleet, what one
// consumer last heard from a shard is out of date, and insisting on it would waste most of them.
func (s *source) slack() time.Duration {
	slack := 2 * s.engine.horizon()
	if s.large() {
		slack = max(slack, time.Duration(s.fleet.Size)*4*time.Millisecond)
	}
	return slack * time.Duration(s.engine.options.Concurrency)
}

// checkInterval is how often to visit a busy shard that is not due, so that a tenant who becomes active there need
// not wait out a neighbour's debt. The fleet shares the duty, and it is pointless while no worker comes free.
func (s *source) checkInterval(now time.Duration) time.Duration {
	each := 20 * time.Millisecond
	if s.large() {
		each *= 2
	}
	quiet := min(time.Second, (now-s.engine.lastFinish)/2)
	interval := max(each*time.Duration(s.fleet.Size), 12*s.engine.roundTrip, quiet)
	return interval/4 + rand.N(3*interval/2) //nolint:gosec // Jitter: visits that fall into step make the clocks surge.
}

// restand applies a change to the scheduler's view of one shard, and keeps the counts of shards by standing.
func (s *source) restand(l *link, change func()) {
	count := func(n int) {
		if standing := l.standing(); standing.Runnable() {
			s.runnable += n
		} else if standing == tenant.Held {
			s.held += n
		}
	}
	count(-1)
	change()
	count(1)
}

// respread records which spread tenants are runnable on a link's shard.
func (s *source) respread(l *link, names []string) {
	for _, name := range names {
		s.spread[name]++
	}
	for _, name := range l.spread {
		if s.spread[name]--; s.spread[name] == 0 {
			delete(s.spread, name)
		}
	}
	l.spread = names
}
