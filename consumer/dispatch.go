package consumer

import (
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// However quick the jobs, no more than this is fetched ahead of the workers.
const (
	maxWaitingJobs  = 4096
	maxWaitingBytes = 16 << 20
)

// horizon is how far ahead of the workers to fetch: long enough to gather a batch and get it back.
func (e *engine) horizon() time.Duration {
	return min(max(3*e.roundTrip, time.Millisecond), 50*time.Millisecond)
}

// patience is how long a claimed job may go unstarted before it is handed back for another consumer to take.
func (e *engine) patience() time.Duration { return max(20*time.Millisecond, 3*e.horizon()) }

func (e *engine) noteRoundTrip(took time.Duration) {
	// One slow call should not make the consumer hoard.
	e.roundTrip += (min(took, 2*e.roundTrip+time.Millisecond) - e.roundTrip) / 8
}

// dispatch does whatever the engine's state now calls for. Every change under the lock ends with it.
func (e *engine) dispatch(now time.Duration) {
	e.reviewDue(now)
	for e.working < e.options.Concurrency {
		r := e.startNext(now)
		if r == nil {
			break
		}
		go e.work(r)
	}
	if !e.stopping {
		full := e.offerRoom(now)
		for _, s := range e.sources {
			s.tellFleet(full)
		}
	}
	e.setTick(now)
	if e.stopping || e.untilIdle || e.fatal != nil {
		signal(e.changed)
	}
}

// room is how much more may be claimed, in units of which a worker has [shard.Worker].
func (e *engine) room() int {
	if e.waiting.jobs >= maxWaitingJobs || e.waiting.bytes >= maxWaitingBytes {
		return 0
	}
	load := e.load
	if e.stalled {
		load = max(load, (e.working+e.waiting.runs)*shard.Worker)
	}
	return e.options.Concurrency*shard.Worker - load - e.offered
}

// offerRoom gives free room to the links whose turn it is. It reports whether the workers are all spoken for.
func (e *engine) offerRoom(now time.Duration) (full bool) {
	for {
		if len(e.sources) > 1 {
			e.shares.Update(func(i int) bool { return e.sources[i].contenders() > 0 })
		}
		room := e.room()
		if room < shard.Worker/4 {
			return true
		}
		l := e.nextLink()
		if l == nil {
			return room < shard.Worker
		}
		offer := e.sizeOffer(l, room, now)
		if offer == 0 {
			return true
		}
		l.begin(offer, now)
		signal(l.wake)
	}
}

func (e *engine) nextLink() *link {
	if len(e.sources) == 1 {
		return e.sources[0].nextLink()
	}
	slack := time.Duration(e.options.Concurrency) * e.horizon()
	if i, ok := e.shares.Next(slack, func(i int) bool { return e.sources[i].nextLink() != nil }); ok {
		return e.sources[i].nextLink()
	}
	return nil
}

// sizeOffer returns how much of the room to offer a link, or 0 if it is better to wait for more.
func (e *engine) sizeOffer(l *link, room int, now time.Duration) int {
	least, batch := shard.Worker, shard.Worker
	if standing := l.standing(); standing.Runnable() {
		least = l.nextLoad
		// A quarter of what is fetched ahead makes a batch. It is worth waiting for while the workers have supplies.
		batch = max(batch, e.options.Concurrency*(shard.Worker-l.nextLoad)/4)
		if standing == tenant.Busy && !l.rung && (e.offered > 0 || e.waiting.runs > 0) {
			least = max(least, min(batch, e.options.Concurrency*shard.Worker/4))
		}
		// In a pool of thousands, workers come free faster than it is worth calling for each.
		if standing == tenant.Busy && now-l.calledAt < minTick {
			least = max(least, e.options.Concurrency*shard.Worker/256)
		}
	}
	if room < least {
		return 0
	}
	contenders := 0
	for _, s := range e.sources {
		contenders += s.contenders()
	}
	if !l.standing().Runnable() {
		contenders++ // It may have nothing, so something is kept for the next bell.
	}
	return min(room, max(batch, room/max(contenders, 1)))
}
