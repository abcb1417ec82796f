package consumer

import (
	"container/heap"
	"time"

	"github.com/fairshard/fairshard/shard"
)

const (
	// maxAdvance is the most worker time charged ahead for one job, as in the shard's claim script.
	maxAdvance = 500 * time.Millisecond
	// A run is overdue once it has taken this long, and twice what was expected.
	overdueAge = 10 * time.Millisecond
	minSilence = time.Second
	minTick    = 2 * time.Millisecond
)

// reviewHeap orders the runs that are held by when they next need a look.
type reviewHeap []*run

func (h reviewHeap) Len() int           { return len(h) }
func (h reviewHeap) Less(i, j int) bool { return h[i].reviewAt < h[j].reviewAt }

func (h reviewHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *reviewHeap) Push(x any) {
	r, _ := x.(*run)
	r.place, *h = len(*h), append(*h, r)
}

func (h *reviewHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}

func (e *engine) reviewBy(r *run, at time.Duration) {
	r.reviewAt = at
	heap.Fix(&e.reviews, r.place)
}

// stuckAfter is how long a call may take before its room and its turn go to other shards.
func (e *engine) stuckAfter() time.Duration { return max(50*time.Millisecond, 4*e.horizon()) }

// setTick makes sure of a dispatch when the next review is due, in case nothing else brings one.
func (e *engine) setTick(now time.Duration) {
	at := never
	if len(e.reviews) > 0 {
		at = e.reviews[0].reviewAt
	}
	if len(e.flying) > 0 {
		at = min(at, e.flying[0].calledAt+e.stuckAfter())
	}
	if at = max(at, now+minTick); at < e.tickAt {
		e.tickAt = at
		e.tick.Reset(at - now)
	}
}

func (e *engine) onTick() {
	e.update(func(time.Duration) {
		if e.tickAt != 0 {
			e.tickAt = never
		}
	})
}

func (e *engine) reviewDue(now time.Duration) {
	for len(e.flying) > 0 && now-e.flying[0].calledAt >= e.stuckAfter() {
		l := e.flying[0]
		l.retract()
		l.drop()
	}
	for len(e.reviews) > 0 && e.reviews[0].reviewAt <= now {
		r := e.reviews[0]
		next := e.review(r, now)
		if r.stage != retired {
			e.reviewBy(r, max(next, now+time.Millisecond))
		}
	}
}

// review looks after a run that has been held for a while, and returns when to look again.
func (e *engine) review(r *run, now time.Duration) time.Duration {
	l, next := r.link, e.leaseEnd(r)
	if now >= next {
		e.interrupt(r, ErrLeaseLost, now)
		next = never
	}
	// A connection can fall silent without closing. There has to be time left to renew on another.
	if lease := e.options.Lease; l.calling && now-r.renewedAt >= lease/2 && now-l.calledAt >= max(lease/6, minSilence) {
		l.hangUp()
	}
	if r.stage == waiting || r.stage == working && r.entry.Len() > 1 {
		if now-r.claimedAt >= e.patience() {
			l.recalling = true
			l.visitBy(now, now)
			next = min(next, now+e.patience())
		} else {
			next = min(next, r.claimedAt+e.patience())
		}
	}
	if r.stage != working {
		return next
	}

	r.mu.Lock()
	job, startedAt := r.current, r.startedAt
	r.mu.Unlock()
	if job != nil && !r.givenUp && now >= job.ctx.deadline+min(max(job.ctx.deadline-startedAt, time.Second), 30*time.Second) &&
		job.ctx.deadline > startedAt {
		r.givenUp = true
		go e.failWithout(r, job, errAbandoned)
	}
	e.chargeOverrun(r, now-startedAt, now)
	return min(next, r.chargedAt+r.charged)
}

// chargeOverrun bills a run that has outlasted its charge for as long again, so that a tenant whose jobs hang stops
// getting workers before any of them has ended.
func (e *engine) chargeOverrun(r *run, jobAge, now time.Duration) {
	l, age := r.link, now-r.chargedAt
	if age < r.charged {
		return
	}
	cost := age + min(age, maxAdvance) - r.charged
	r.charged += cost
	e.shares.Charge(l.source.index, cost)
	if l.overruns == nil {
		l.overruns = map[string]shard.Overrun{}
	}
	overrun := l.overruns[r.claimed.Tenant()]
	l.overruns[r.claimed.Tenant()] = shard.Overrun{Cost: overrun.Cost + cost, Age: max(overrun.Age, jobAge)}

	load := shard.Worker
	if horizon := e.horizon(); age < 100*horizon {
		load = max(r.load, int(shard.Worker*age/(age+horizon)))
	}
	e.load, r.load = e.load+load-r.load, load
	if age < max(overdueAge, 2*r.expected) {
		return
	}
	if !r.overdue {
		r.overdue = true
		l.overdue++
	}
	if age < heldInterval {
		l.visitBy(now+busyLinger, now) // Other consumers need to know.
	}
}
