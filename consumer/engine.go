package consumer

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const (
	never = time.Duration(math.MaxInt64)

	// unwindTime is how long handlers have to return once cancelled, and Redis to take the last word of a stop.
	unwindTime = 400 * time.Millisecond
)

// engine is one Run of a group. Its times are durations since epoch, so they are steady and cheap to read.
type engine struct {
	options        Options
	id             string
	epoch          time.Time
	values         context.Context //nolint:containedctx // The parent of every handler's context.
	exchanging     context.Context //nolint:containedctx // It ends when the engine has stopped talking to Redis.
	untilIdle      bool
	sources        []*source
	deaths, panics jobLog
	links          []*link
	changed        chan struct{} // signalled when what run waits for may have come about

	mu       sync.Mutex
	shares   tenant.Shares
	waiting  runQueue
	working  int
	load     int // of the runs that are waiting or working
	offered  int // room in calls that are in flight
	flying   []*link
	byTenant map[string]int // runs waiting or working, kept only with headroom
	claims   uint64

	roundTrip  time.Duration
	lastFinish time.Duration
	stalled    bool // fetching ahead has not paid since a worker last came free

	reviews reviewHeap
	tick    *time.Timer
	tickAt  time.Duration

	unlogged []func()
	sawWork  bool // since every shard was last asked, which matters only to untilIdle
	stopping bool
	fatal    error
}

func newEngine(ctx context.Context, options Options, members []member, untilIdle bool) *engine {
	e := &engine{
		options: options, id: shard.NewConsumerID(), epoch: time.Now(), values: context.WithoutCancel(ctx),
		untilIdle: untilIdle, changed: make(chan struct{}, 1), byTenant: map[string]int{}, tickAt: never,
	}
	e.tick = stoppedTimer(e.onTick)
	for index, m := range members {
		s := newSource(e, index, m)
		e.shares.Add(m.weight)
		e.sources, e.links = append(e.sources, s), append(e.links, s.links...)
	}
	return e
}

func stoppedTimer(f func()) *time.Timer {
	timer := time.AfterFunc(never, f)
	timer.Stop()
	return timer
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (e *engine) now() time.Duration { return time.Since(e.epoch) }

// update makes a change under the lock, then acts on whatever follows from it.
func (e *engine) update(change func(now time.Duration)) {
	e.mu.Lock()
	now := e.now()
	change(now)
	e.dispatch(now)
	unlogged := e.unlogged
	e.unlogged = nil
	e.mu.Unlock()
	for _, log := range unlogged {
		log()
	}
}

func (e *engine) ringAll(now time.Duration) {
	for _, l := range e.links {
		l.ring(now)
	}
}

func (e *engine) run(ctx context.Context) error {
	// Exchanges outlast ctx, because stopping needs them.
	exchanging, stopExchanging := context.WithCancel(e.values)
	e.exchanging = exchanging
	listening, stopListening := context.WithCancel(e.values)
	var exchanges, listeners sync.WaitGroup
	for _, l := range e.links {
		exchanges.Go(func() { l.serve(exchanging) })
	}
	switch {
	case ctx.Err() != nil:
	case e.untilIdle:
		e.update(e.ringAll)
	default:
		for _, s := range e.sources {
			s.listen(listening, &listeners)
		}
	}
	finished := e.await(ctx, func() bool { return e.fatal != nil || e.untilIdle && e.idle() })

	graceEnd := time.Now().Add(e.options.ShutdownGrace)
	e.update(e.stopClaiming)
	stopListening()
	listeners.Wait()
	e.update(e.takeLeave)
	e.stopHandlers(graceEnd)
	e.flush(graceEnd)
	stopExchanging()
	exchanges.Wait()
	e.release()

	if e.fatal == nil && e.untilIdle && !finished {
		return ctx.Err()
	}
	return e.fatal
}

// await returns true once done, which it calls under the lock, and false if ctx ends first.
func (e *engine) await(ctx context.Context, done func() bool) bool {
	for {
		e.mu.Lock()
		ok := done()
		e.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-e.changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (e *engine) awaitUntil(deadline time.Time, done func() bool) bool {
	ctx, cancel := context.WithDeadline(e.values, deadline)
	defer cancel()
	return e.await(ctx, done)
}

// idle reports whether there is nothing to do. Handlers may have enqueued jobs, so after any work it asks again.
func (e *engine) idle() bool {
	for _, l := range e.links {
		if l.owing() || l.rung || l.recovering || l.failure != nil || len(l.runs) > 0 || l.standing() != tenant.Idle {
			return false
		}
	}
	if !e.sawWork {
		return true
	}
	e.sawWork = false
	e.ringAll(e.now())
	e.dispatch(e.now())
	return false
}

func (e *engine) stopClaiming(now time.Duration) {
	e.stopping = true
	for _, l := range e.links {
		l.stopStarting(now)
	}
}

// takeLeave visits the shards that were being watched: an interrupted BLMOVE may have taken a bell or a pushed job.
func (e *engine) takeLeave(now time.Duration) {
	for _, l := range e.links {
		if l.watching {
			l.ring(now)
		}
	}
}

func (e *engine) stopHandlers(graceEnd time.Time) {
	noneWorking := func() bool { return e.working == 0 }
	if e.awaitUntil(graceEnd, noneWorking) {
		return
	}
	e.eachRun(func(r *run, now time.Duration) { e.interrupt(r, ErrShutdown, now) })
	if !e.awaitUntil(time.Now().Add(unwindTime), noneWorking) {
		e.eachRun(func(r *run, now time.Duration) { e.abandon(r, shard.Returned(), now) })
	}
}

func (e *engine) eachRun(do func(*run, time.Duration)) {
	e.update(func(now time.Duration) {
		for _, l := range e.links {
			for r := range l.runs {
				do(r, now)
			}
		}
	})
}

// flush waits for Redis to take what is left to say. Outcomes and claims are worth the rest of the grace; visits are not.
func (e *engine) flush(graceEnd time.Time) {
	all := func(done func(*link) bool) func() bool {
		return func() bool {
			for _, l := range e.links {
				if !done(l) {
					return false
				}
			}
			return true
		}
	}
	if e.awaitUntil(time.Now().Add(unwindTime), all(func(l *link) bool { return !l.owing() && !l.rung })) {
		return
	}
	if !e.awaitUntil(graceEnd, all(func(l *link) bool { return l.unsettled == 0 && !l.inDoubt || e.fatal != nil })) {
		e.options.Logger.Warn("stopped before Redis took every outcome; those jobs will run again when their leases end")
	}
}

func (e *engine) release() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tickAt = 0 // Nothing is earlier, so the timer is not set again.
	e.tick.Stop()
	for _, l := range e.links {
		l.timer.Stop()
		for _, report := range l.reports {
			report.settled()
		}
	}
}
