package consumer

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const (
	// watchersPerShard is how many consumers block on each idle shard. In a fleet no larger, all watch all. In a
	// larger one, the rest wait on the hub for a watcher to call for help.
	watchersPerShard = 8

	beatTimeout   = time.Second
	choreInterval = time.Second
	errorPause    = 100 * time.Millisecond
)

// presence is a source's place among its queue's consumers. It only saves connections and calls: nothing is lost or
// unfair for long if it is out of date, or the hub is away.
type presence struct {
	fleet      shard.Fleet
	introduced bool // the first beat has been tried
	crowded    bool // help has been called for the present backlog
	onCall     bool
	beatNow    chan struct{}
	standBy    chan struct{}
}

func newPresence() presence {
	return presence{fleet: shard.Fleet{Size: 1}, beatNow: make(chan struct{}, 1), standBy: make(chan struct{}, 1)}
}

func (p *presence) large() bool { return p.fleet.Size > watchersPerShard }

// listen starts the goroutines that find out about new work.
func (s *source) listen(ctx context.Context, goroutines *sync.WaitGroup) {
	goroutines.Go(func() { s.attend(ctx) })
	goroutines.Go(func() { s.answerCalls(ctx) })
	goroutines.Go(func() { s.doChores(ctx) })
	goroutines.Go(func() { s.keepTime(ctx) })
	for _, l := range s.links {
		goroutines.Go(func() { l.watch(ctx) })
	}
}

// watches reports whether this consumer is one of a shard's watchers. They are consecutive in rank.
func (s *source) watches(l *link) bool {
	first := l.shard.Index() * s.fleet.Size / len(s.links)
	return s.introduced && (s.fleet.Rank-first+s.fleet.Size)%s.fleet.Size < watchersPerShard
}

// patrol is how long a watcher blocks before it visits anyway, to find expired leases and bells that others took.
func (s *source) patrol() time.Duration {
	return min(time.Duration(min(s.fleet.Size, watchersPerShard))*time.Second, s.engine.options.Lease/2)
}

// tellFleet calls for help when a large fleet's consumer sees more work than it can take, and stands by when it has none.
func (s *source) tellFleet(full bool) {
	switch {
	case !s.large():
	case s.runnable+s.held == 0:
		s.crowded = false
		if !full && !s.onCall {
			s.onCall = true
			signal(s.standBy)
		}
	case (full || s.held > 0) && !s.crowded:
		s.crowded = true
		signal(s.beatNow)
	}
}

func (s *source) answerCalls(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.standBy:
		}
		called, err := s.store.WaitForCall(ctx, 8*time.Second)
		if err != nil && !pause(ctx, 2*errorPause) {
			return
		}
		if called || err != nil {
			signal(s.beatNow)
			pause(ctx, 20*time.Millisecond) // Time to take up the work, before standing by for more.
		}
		s.engine.update(func(time.Duration) { s.onCall = false })
	}
}

// attend keeps the consumer listed on the hub until ctx ends.
func (s *source) attend(ctx context.Context) {
	e := s.engine
	host, _ := os.Hostname() // It is only a label.
	me := shard.Consumer{ID: e.id, Host: host, PID: os.Getpid(), Concurrency: e.options.Concurrency, Started: s.store.Now()}
	beat := func(ctx context.Context, timeout, life time.Duration, crowded []int) (shard.Fleet, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return s.store.Beat(ctx, me, life, crowded)
	}
	// An entry that cannot be removed expires by itself.
	defer func() { _, _ = beat(e.values, unwindTime, 0, nil) }()

	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.beatNow:
		}
		e.mu.Lock()
		me.Busy = e.working
		crowded, period := s.plan()
		e.mu.Unlock()

		fleet, err := beat(ctx, beatTimeout, 4*time.Second+period, crowded)
		e.update(func(now time.Duration) {
			if err == nil {
				s.join(fleet)
			} else if errors.Is(err, cluster.ErrClosed) {
				e.fatal = err
			}
			s.adopt(fleet.Crowded, now)
		})
		// Consumers often start together, so a new one looks again soon.
		timer.Reset(min(period, 50*time.Millisecond+e.now()))
		pause(ctx, 5*time.Millisecond)
	}
}

func (s *source) join(fleet shard.Fleet) {
	s.fleet = fleet
	var limit time.Duration
	if s.large() {
		limit = time.Duration(min(fleet.Size*s.engine.options.Concurrency, 1<<24)) * 20 * time.Second
	}
	s.scheduler.SetLevelling(limit)
}

// plan returns the shards to call for help with, and the time to the next beat.
func (s *source) plan() (crowded []int, period time.Duration) {
	if !s.large() {
		return nil, time.Second
	}
	if s.engine.working == 0 {
		return nil, 8 * time.Second
	}
	for _, l := range s.links {
		if s.crowded && l.standing() != tenant.Idle {
			crowded = append(crowded, l.shard.Index())
		}
	}
	return crowded, 700 * time.Millisecond
}

// adopt takes up the shards that others have found crowded, and watches those that are now this consumer's to.
func (s *source) adopt(crowded []int, now time.Duration) {
	if !s.introduced {
		s.introduced = true
		for _, i := range rand.Perm(len(s.links)) {
			s.links[i].ringSoftly(now)
		}
	}
	for _, index := range crowded {
		if l := s.links[index]; l.standing() == tenant.Idle && !l.watching {
			l.ringSoftly(now)
		}
	}
	for _, l := range s.links {
		if l.watching && !s.watches(l) {
			l.relieve()
		}
		l.watchIfIdle()
	}
}

// doChores does the queue's housekeeping. It is safe for anyone to, so two consumers do, in case one has died.
func (s *source) doChores(ctx context.Context) {
	for pause(ctx, choreInterval) {
		if !s.onDuty() {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		if err := s.store.Tend(bounded); err != nil && ctx.Err() == nil {
			s.engine.options.Logger.Warn("cannot finish a change of policy; will retry", "queue", s.store.Name(), "error", err)
		}
		cancel()
	}
}

func (s *source) onDuty() bool {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	return s.introduced && s.fleet.Rank < 2
}
