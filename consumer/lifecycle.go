package consumer

import (
	"container/heap"
	"log/slog"
	"strings"
	"time"

	"github.com/fairshard/fairshard/shard"
)

// This file moves runs through their stages. Every function needs the engine's lock.

// admit takes on a run that has just been claimed.
func (e *engine) admit(r *run, now time.Duration) {
	l := r.link
	e.claims++
	r.order, r.reviewAt, e.sawWork = e.claims, now+e.patience(), true
	l.runs[r] = struct{}{}
	l.renewAt = min(l.renewAt, r.renewedAt+e.options.Lease/3)
	e.load += r.load
	e.shares.Charge(l.source.index, r.charged)
	e.waiting.push(r)
	heap.Push(&e.reviews, r)

	tooMany := false
	if headroom := e.options.headroom(); headroom > 0 {
		name := strings.Clone(r.claimed.Tenant())
		e.byTenant[name]++
		tooMany = e.byTenant[name] > headroom
	}
	if tooMany || e.stopping {
		e.retire(r, now)
	}
}

// startNext returns the next waiting run, now counted as working, for the caller to give a goroutine.
func (e *engine) startNext(now time.Duration) *run {
	for {
		r := e.waiting.pop()
		if r == nil {
			return nil
		}
		e.working++
		r.stage, r.chargedAt = working, now
		if now >= e.leaseEnd(r) {
			e.retire(r, now)
			continue
		}
		r.next, r.startedAt = 1, now
		e.reviewBy(r, now+max(r.charged, time.Millisecond))
		return r
	}
}

// leaseEnd is the last moment at which the run is surely this consumer's. Others wait half a lease before they
// recover it, counted from when it has expired and the shard is not migrating.
func (e *engine) leaseEnd(r *run) time.Duration {
	return max(r.renewedAt+e.options.Lease, r.link.sparedAt+e.options.Lease/2)
}

// retire reports on a run that no worker is doing, and frees its room.
func (e *engine) retire(r *run, now time.Duration) {
	l, started := r.link, r.stage == working
	if r.stage = retired; started {
		e.working--
		e.lastFinish, e.stalled = now, false
	} else {
		e.waiting.count(r, -1)
	}
	e.load -= r.load
	heap.Remove(&e.reviews, r.place)
	delete(l.runs, r)
	if r.overdue {
		l.overdue--
	}
	headroom := e.options.headroom() > 0
	if name := r.claimed.Tenant(); headroom {
		if e.byTenant[name]--; e.byTenant[name] == 0 {
			delete(e.byTenant, name)
		}
	}

	r.mu.Lock()
	settlement, onTrial := r.settlement(), r.onTrial
	r.mu.Unlock()
	e.shares.Charge(l.source.index, settlement.Correction)
	l.addReport(report{Settlement: settlement, order: r.order, onTrial: onTrial}, now)
	// Settling may let a job run: one behind a limit or a key, or one of these that goes back.
	// In a large fleet, the call may as well try for the next job: no other shard is known to be a better bet.
	if started && (r.limiting || l.source.large() && l.standing().Runnable() ||
		(headroom || settlement.Endings != nil) && !l.standing().Runnable()) {
		l.ring(now)
	}
}

// interrupt ends the context of a run's job in hand, and starts no other.
func (e *engine) interrupt(r *run, cause error, now time.Duration) {
	switch r.stage {
	case waiting:
		e.retire(r, now)
	case working:
		r.mu.Lock()
		r.end = r.next
		r.interruptCurrent(cause)
		r.mu.Unlock()
	case retired:
	}
}

// abandon ends a run without its handler, whose goroutine no longer counts as a worker.
func (e *engine) abandon(r *run, ending shard.Ending, now time.Duration) {
	r.mu.Lock()
	late := r.done
	if !late {
		r.link.logLater(slog.LevelError, "handler did not return when its context ended; abandoning it",
			slog.String("tenant", r.claimed.Tenant()), slog.String("job", r.link.idStem+string(r.claimed.Ref(r.next-1))))
		r.record(ending, now)
		r.done = true
	}
	r.mu.Unlock()
	if !late {
		e.retire(r, now)
	}
}
