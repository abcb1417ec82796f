package consumer

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const (
	// ringDelay is how long a link that may have work waits for room before it visits without, to pass the bell on.
	ringDelay = time.Millisecond
	// A visit with nothing to say waits while maxVisits calls are in flight. Each would need a connection.
	maxVisits = 4
)

// link is a consumer's dealings with one shard. The engine's lock guards what changes.
type link struct {
	source  *source
	shard   *shard.Shard
	claimer *shard.Claimer // used only by serve
	idStem  string
	wake    chan struct{}
	rearm   chan struct{}
	timer   *time.Timer

	// What is held, and what is to be said about it.
	runs      map[*run]struct{}
	reports   []report
	unsettled int // reports that Redis has not answered, in flight or not
	overruns  map[string]shard.Overrun
	overdue   int // runs that are taking far longer than expected
	recalling bool
	inDoubt   bool // a call may have claimed jobs that have not arrived

	// What the shard last said.
	nextLoad   int
	nextCost   time.Duration
	recovering bool
	spread     []string
	parts      map[string]int // as last sent
	partsAt    time.Duration

	// When to call next.
	rung, watching          bool
	relieve                 context.CancelFunc // ends the watcher's wait
	visitAt, dueAt, renewAt time.Duration
	retryAt, backoff        time.Duration
	sparedAt                time.Duration // when the shard last refused a call for migrating
	failure                 error

	// The call that has been decided on.
	calling  bool
	hangUp   context.CancelFunc // gives up on the call in flight
	calledAt time.Duration
	offer    int
	advance  time.Duration // charged to the queue until the reply comes
	grant    tenant.Grant
}

func newLink(s *source, sh *shard.Shard) *link {
	l := &link{
		source: s, shard: sh, claimer: sh.NewClaimer(s.engine.id), idStem: shard.JobID(sh.Index(), ""),
		wake: make(chan struct{}, 1), rearm: make(chan struct{}, 1), runs: map[*run]struct{}{},
		relieve: func() {}, nextLoad: shard.Worker, visitAt: never, dueAt: never, renewAt: never,
	}
	l.timer = stoppedTimer(func() { signal(l.wake) })
	return l
}

func (l *link) standing() tenant.Standing { return l.source.scheduler.Standing(l.shard.Index()) }

func (l *link) callable() bool { return !l.calling && l.failure == nil }

// owing reports whether there is a call to finish or something that Redis has yet to hear.
func (l *link) owing() bool { return l.calling || l.unsettled > 0 || l.inDoubt }

// visitBy makes sure of a call no later than at, or after a failure, than the next retry.
func (l *link) visitBy(at, now time.Duration) {
	if at = max(at, l.retryAt); at < l.visitAt {
		l.visitAt = at
		l.timer.Reset(at - now)
	}
}

// ring notes that the shard may have work which its last reply did not show.
func (l *link) ring(now time.Duration) { l.ringWithin(ringDelay, now) }

// ringSoftly is ring with no bell to pass on. If no room comes first, the visit is at a random time, so that a fleet
// that starts or hears a rumour all at once does not swamp Redis.
func (l *link) ringSoftly(now time.Duration) {
	l.source.scheduler.Expect(l.shard.Index())
	l.ringWithin(rand.N(l.source.checkInterval(now)), now) //nolint:gosec // Jitter.
}

func (l *link) ringWithin(delay, now time.Duration) {
	if !l.rung {
		l.rung, l.source.rung = true, append(l.source.rung, l)
	}
	l.visitBy(now+delay, now)
}

// begin commits the link to a call, with the given room to claim.
func (l *link) begin(offer int, now time.Duration) {
	s, e := l.source, l.source.engine
	// Quick runs are offered room in batches, which the shard has to be allowed to fill.
	slack := s.slack() + 2*s.slack()*time.Duration(shard.Worker-l.nextLoad)/shard.Worker
	if l.overdue > 0 {
		slack = 0 // Jobs that hang would use it to take more workers.
	}
	l.calling, l.calledAt, l.offer = true, now, offer
	l.grant = s.scheduler.Begin(l.shard.Index(), offer > 0, slack)
	e.flying = append(e.flying, l)
	if l.rung {
		l.rung, s.rung = false, remove(s.rung, l)
	}
	if offer > 0 {
		l.advance = min(l.nextCost, maxAdvance) * time.Duration(max(1, offer/max(l.nextLoad, shard.Worker/16)))
		e.shares.Charge(s.index, l.advance)
		e.offered += offer
		s.claiming++
	}
}

// retract takes back the room of the call in flight, which has been answered or is taking too long.
func (l *link) retract() {
	s, e := l.source, l.source.engine
	e.flying = remove(e.flying, l)
	if l.offer > 0 {
		e.shares.Charge(s.index, -l.advance)
		e.offered -= l.offer
		s.claiming--
		l.offer = 0
	}
}

func remove(links []*link, l *link) []*link {
	return slices.DeleteFunc(links, func(each *link) bool { return each == l })
}

// drop stops the other shards from waiting their turn behind this one.
func (l *link) drop() {
	l.source.restand(l, func() { l.source.scheduler.Drop(l.shard.Index()) })
	l.source.respread(l, nil)
}

// serve makes the link's calls until ctx ends.
func (l *link) serve(ctx context.Context) {
	e := l.source.engine
	e.mu.Lock()
	attempt, hangUp := context.WithCancel(ctx)
	l.hangUp = hangUp
	e.mu.Unlock()
	for ctx.Err() == nil {
		call := l.nextCall()
		if call == nil {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
			continue
		}
		response, err := l.claimer.Exchange(attempt, &call.request)
		e.update(func(now time.Duration) {
			l.retract()
			l.calling, l.inDoubt = false, l.claimer.InDoubt()
			if attempt.Err() != nil {
				attempt, l.hangUp = context.WithCancel(ctx)
			}
			if err != nil {
				l.fail(call, err, ctx.Err() == nil, now)
			} else {
				l.absorb(call, response, now)
			}
		})
	}
}

// nextCall returns the call to make now, or nil if it is not yet time for one.
func (l *link) nextCall() *call {
	e := l.source.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now()
	if l.dueAt <= now && !l.calling && !e.stopping {
		l.dueAt = never
		l.ring(now)
		e.dispatch(now)
	}
	if !l.calling {
		if now < l.visitAt {
			return nil
		}
		if len(e.flying) >= maxVisits && len(l.reports) == 0 && l.renewAt > now {
			l.visitAt = never
			l.visitBy(now+e.roundTrip+rand.N(8*e.horizon()), now) //nolint:gosec // Jitter.
			return nil
		}
		l.begin(0, now)
		e.setTick(now)
	}
	l.visitAt = never
	l.timer.Stop()
	call := l.prepare(now)
	l.inDoubt = l.inDoubt || call.request.Room > 0
	return call
}

func (l *link) fail(failed *call, err error, news bool, now time.Duration) {
	e := l.source.engine
	l.drop()
	l.reports = append(failed.reports, l.reports...)
	if len(failed.renewing) > 0 {
		l.renewAt = now
	}
	switch {
	case errors.Is(err, cluster.ErrMigrating):
		// The shard turns away those who would recover these claims too.
		l.sparedAt = failed.sentAt
	case errors.Is(err, cluster.ErrClosed):
		e.fatal = err
	}
	limit, level := time.Second, slog.LevelError
	if transient(err) {
		limit, level = 200*time.Millisecond, slog.LevelWarn
	}
	if news && (l.failure == nil || transient(l.failure) != transient(err)) {
		l.logLater(level, "shard is failing; the others carry on", slog.Any("error", err))
	}
	l.failure, l.backoff = err, min(max(2*l.backoff, 2*time.Millisecond), limit)
	l.retryAt, l.visitAt = now+min(l.backoff, e.options.Lease/8), never
	l.visitBy(now, now)
}

func transient(err error) bool {
	return errors.Is(err, cluster.ErrUnavailable) || errors.Is(err, cluster.ErrUnknown)
}

// watchIfIdle has the link's watcher block, if that is how the link will next hear of work.
func (l *link) watchIfIdle() {
	s := l.source
	if !l.watching && !l.rung && l.callable() && l.standing() == tenant.Idle && s.watches(l) && !s.engine.stopping {
		l.watching = true
		signal(l.rearm)
	}
}

// watch waits in BLMOVE whenever it is asked to. However that ends, the shard gets a visit: if BLMOVE is refused, as
// it is by a full Redis, this becomes polling.
func (l *link) watch(ctx context.Context) {
	e := l.source.engine
	turn, relieve := context.WithCancel(ctx)
	relieve() // The first wait makes one that the fleet can end.
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.rearm:
		}
		e.mu.Lock()
		patrol := l.source.patrol()
		if turn.Err() != nil {
			turn, l.relieve = context.WithCancel(ctx)
		}
		e.mu.Unlock()
		began := e.now()
		if _, err := l.shard.Wait(turn, patrol); err != nil {
			pause(ctx, errorPause-(e.now()-began))
		}
		if ctx.Err() != nil {
			return
		}
		e.update(func(now time.Duration) {
			l.watching = false
			l.ring(now)
		})
	}
}
