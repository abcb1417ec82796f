package consumer

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const (
	// An outcome waits this long for a claim to travel with: longer on a shard that is about to be claimed from.
	idleLinger = time.Millisecond
	busyLinger = 10 * time.Millisecond

	// heldInterval is how often a shard with running jobs is visited, to charge for them and hear of cancellations.
	heldInterval = time.Second
)

// report is a settlement on its way to Redis.
type report struct {
	shard.Settlement
	order   uint64
	onTrial bool
}

// settled is called when the report will not be sent again.
func (r *report) settled() {
	if r.onTrial {
		r.onTrial = false
		trial.Store(nil)
	}
}

// call is one exchange.
type call struct {
	request  shard.Request
	sentAt   time.Duration
	reports  []report
	renewing []*run
}

func (l *link) addReport(r report, now time.Duration) {
	l.reports = append(l.reports, r)
	l.unsettled++
	if l.standing().Runnable() && !l.source.engine.stopping {
		l.visitBy(now+max(busyLinger, 6*l.source.engine.horizon()), now)
	} else {
		l.visitBy(now+idleLinger, now)
	}
}

// prepare builds the call that begin decided on, with everything that there is to say by now.
func (l *link) prepare(now time.Duration) *call {
	e := l.source.engine
	if l.recalling {
		l.recallIfOverdue(now)
	}
	c := &call{sentAt: now, request: shard.Request{
		Lease: e.options.Lease, Grant: l.grant, Horizon: e.horizon(), Overruns: l.overruns, Parts: l.changedParts(now),
	}}
	l.overruns = nil
	c.reports = l.takeReports()
	c.request.Settlements = make([]shard.Settlement, len(c.reports))
	for i := range c.reports {
		c.request.Settlements[i] = c.reports[i].Settlement
	}
	if len(l.reports) > 0 {
		// Claims must not overtake jobs that have yet to go back, nor renewals name entries that are not yet made.
		l.visitBy(now, now)
		return c
	}
	if l.renewAt <= now {
		l.chooseRenewals(c, now)
	}
	if !e.stopping {
		c.request.Room = l.offer
	}
	if c.request.Headroom = e.options.headroom(); c.request.Headroom > 0 {
		// Tenants far below the limit are left out. If one should pass it, absorb hands the excess back.
		c.request.Held = map[string]int{}
		for name, held := range e.byTenant {
			if 8*held >= c.request.Headroom {
				c.request.Held[name] = held
			}
		}
	}
	return c
}

// takeReports returns as many as one call carries. It takes the latest claims first, because each call puts the jobs
// that it returns in front of those that the one before returned.
func (l *link) takeReports() []report {
	slices.SortStableFunc(l.reports, func(a, b report) int { return cmp.Compare(a.order, b.order) })
	first, bytes := len(l.reports), 0
	for ; first > 0; first-- {
		full := len(l.reports)-first >= shard.MaxCallJobs/2 || bytes >= shard.MaxCallBytes
		if full && l.reports[first-1].order != l.reports[first].order {
			break
		}
		bytes += l.reports[first-1].Size()
	}
	taken := slices.Clip(l.reports[first:])
	l.reports = slices.Clip(l.reports[:first])
	return taken
}

// chooseRenewals takes leases that are a sixth gone once any is a third gone, so that they come to share calls.
func (l *link) chooseRenewals(c *call, now time.Duration) {
	lease := l.source.engine.options.Lease
	l.renewAt = never
	for r := range l.runs {
		if now-r.renewedAt >= lease/6 && len(c.renewing) < shard.MaxCallJobs {
			c.renewing, c.request.Renewals = append(c.renewing, r), append(c.request.Renewals, r.entry)
			l.renewAt = min(l.renewAt, now+lease/3)
		} else {
			l.renewAt = min(l.renewAt, r.renewedAt+lease/3)
		}
	}
}

// changedParts returns on how many shards each of this one's spread tenants is runnable, if the shard needs telling.
func (l *link) changedParts(now time.Duration) map[string]int {
	if len(l.spread) == 0 {
		l.parts = nil
		return nil
	}
	parts := make(map[string]int, len(l.spread))
	for _, name := range l.spread {
		parts[name] = l.source.spread[name]
	}
	if maps.Equal(parts, l.parts) && now-l.partsAt < time.Second {
		return nil
	}
	l.parts, l.partsAt = parts, now
	return parts
}

// absorb applies the shard's answer to a call.
func (l *link) absorb(c *call, response *shard.Response, now time.Duration) {
	s, e := l.source, l.source.engine
	if l.failure != nil {
		l.logLater(slog.LevelInfo, "shard is back")
		l.failure, l.backoff, l.retryAt = nil, 0, 0
	}
	e.noteRoundTrip(now - c.sentAt)
	s.restand(l, func() { s.scheduler.End(l.shard.Index(), response.Report) })
	s.respread(l, response.Spread)
	l.nextLoad, l.nextCost, l.recovering = response.NextLoad, response.NextCost, response.Recovering
	e.shares.Charge(s.index, response.Surcharge)

	l.unsettled -= len(c.reports)
	for i := range c.reports {
		c.reports[i].settled()
	}
	for _, position := range response.Lost {
		c.renewing[position].lost = true
		e.interrupt(c.renewing[position], ErrLeaseLost, now)
	}
	for _, r := range c.renewing {
		if !r.lost {
			r.renewedAt = c.sentAt
		}
	}
	for i := range response.Runs {
		e.admit(newRun(l, &response.Runs[i], c.sentAt, now), now)
	}
	if len(response.Cancelled) > 0 {
		l.cancel(response.Cancelled, now)
	}
	l.planNext(response, len(c.reports)+len(response.Runs) > 0, now)
}

// planNext decides when the shard is next called, if no offer comes first.
func (l *link) planNext(response *shard.Response, productive bool, now time.Duration) {
	s := l.source
	if len(l.runs) == 0 {
		l.renewAt = never
	} else {
		l.visitBy(min(l.renewAt, now+heldInterval), now)
	}
	if s.engine.stopping {
		return
	}
	// Timers are for the shard's watchers, and for whoever may just have set one.
	l.dueAt = never
	switch {
	case response.Due == 0:
		l.ring(now)
	case response.Due > 0 && (productive || !s.large() || s.watches(l)):
		l.dueAt = now + min(response.Due, time.Hour)
		l.visitBy(l.dueAt, now)
	}
	if l.standing() != tenant.Idle {
		l.visitBy(now+s.checkInterval(now), now)
	}
	l.watchIfIdle()
}

// cancel ends the contexts of the named jobs. Those not yet started go back, where the shard deletes them.
func (l *link) cancel(refs []string, now time.Duration) {
	cancelled := make(map[shard.Ref]bool, len(refs))
	for _, ref := range refs {
		cancelled[shard.Ref(ref)] = true
	}
	recall := false
	for r := range l.runs {
		r.mu.Lock()
		for i := max(r.next-1, 0); i < r.end; i++ {
			switch {
			case !cancelled[r.claimed.Ref(i)]:
			case i < r.next:
				r.interruptCurrent(ErrCancelled)
				r.end = r.next
			default:
				recall = true
			}
		}
		r.mu.Unlock()
	}
	if recall {
		l.recall(now)
	}
}

// recallIfOverdue recalls if some job has still not started after the engine's patience.
func (l *link) recallIfOverdue(now time.Duration) {
	e := l.source.engine
	l.recalling = false
	for r := range l.runs {
		if now-r.claimedAt >= e.patience() && (r.stage == waiting || r.entry.Len() > 1) {
			e.stalled = e.stalled || r.stage == waiting
			l.recall(now)
			return
		}
	}
}

// recall hands back every unstarted job, and settles the finished ones of runs in progress. It is all or nothing,
// since later jobs that stayed would overtake those that went back. No call may be in flight.
func (l *link) recall(now time.Duration) {
	e := l.source.engine
	for r := range l.runs {
		if r.stage == waiting {
			e.retire(r, now)
		} else if settlement, cut := r.cut(now); cut {
			e.shares.Charge(l.source.index, settlement.Correction)
			l.addReport(report{Settlement: settlement, order: r.order}, now)
		}
	}
}

// stopStarting is recall for a group that is stopping, which cannot wait for a call in flight.
func (l *link) stopStarting(now time.Duration) {
	for r := range l.runs {
		r.mu.Lock()
		r.end = r.next
		r.mu.Unlock()
		if r.stage == waiting {
			l.source.engine.retire(r, now)
		} else if r.entry.Len() > 1 {
			l.recalling = true
			l.visitBy(now, now)
		}
	}
}
