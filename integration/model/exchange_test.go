package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// plenty is more room than any one call can fill.
const plenty = 2000 * shard.Worker

type consumer struct {
	id      string
	claimer *shard.Claimer
	held    []*holding // which include claims that it has lost
	settled []report   // which it may send again
	doubted []*claim   // made by calls whose replies were lost
}

// holding is a claim as its consumer knows it.
type holding struct {
	claim      *claim
	entry      shard.Entry
	records    []shard.Record
	progressed []bool
}

type report struct {
	*holding
	verdicts []verdict
	took     time.Duration
}

// call is one exchange.
type call struct {
	request  shard.Request
	reports  []report
	renewals []*holding
	lost     bool
}

func (r *run) newConsumer() *consumer {
	id := shard.NewConsumerID()
	return &consumer{id: id, claimer: r.shard.NewClaimer(id)}
}

func (r *run) live(h *holding) bool { return r.claims[h.claim.order] == h.claim }

func (h *holding) verdicts(kind string) report {
	return report{holding: h, verdicts: slices.Repeat([]verdict{{kind: kind}}, len(h.records))}
}

func (p report) settlement() shard.Settlement {
	s := shard.Settlement{Entry: p.entry, Correction: p.took - time.Millisecond, Timed: len(p.verdicts), Took: p.took}
	for i, v := range p.verdicts {
		s.Endings = append(s.Endings, map[string]shard.Ending{
			"succeed": shard.Succeeded(&p.records[i], p.progressed[i], v.text), "drop": shard.Dropped(&p.records[i], p.progressed[i], v.text),
			"retry": shard.Retried(span(v.delay), v.text), "snooze": shard.Snoozed(span(v.delay)), "defer": shard.Deferred(span(v.delay)),
			"bury": shard.Buried(v.text), "return": shard.Returned(), "keep": shard.Kept(),
		}[v.kind])
	}
	if !slices.ContainsFunc(s.Endings, func(e shard.Ending) bool { return e != shard.Ending{} }) {
		s.Endings = nil
	}
	return s
}

// exchange makes the call, and has the model follow. Which tenant goes first and when a sweep happens are the
// shard's to choose, so the model checks that each choice was allowed, and that none was overdue.
func (r *run) exchange(c *consumer, k call) {
	k.request.Lease = span(lease)
	for _, p := range k.reports {
		k.request.Settlements = append(k.request.Settlements, p.settlement())
	}
	for _, h := range k.renewals {
		k.request.Renewals = append(k.request.Renewals, h.entry)
	}
	r.server.loseNext.Store(k.lost)
	response, err := c.claimer.Exchange(r.ctx, &k.request)
	if !k.lost {
		r.must(err)
	} else if !errors.Is(err, cluster.ErrUnknown) {
		r.Fatalf("a lost reply gave %v", err)
	}
	d := r.dump()
	leases := d.leases()

	r.followSettlements(c, k.reports)
	lost := r.followRenewals(k.renewals)
	for _, doubted := range c.doubted {
		if r.claims[doubted.order] == doubted {
			r.see("revoked")
			r.takeBack(doubted, false)
		}
	}
	r.followSweep(leases)
	r.putBack()
	r.adopt(d, leases)
	r.finishBatches()
	r.learnRefs(d)
	r.promote()
	r.seen["expired"] += r.expireDead()

	held := maps.Clone(k.request.Held)
	if held == nil {
		held = map[string]int{}
	}
	c.doubted = r.followClaims(leases, held, k.request.Headroom)
	r.checkNothingOverdue(&k.request, len(c.doubted), held)
	if r.awake = k.lost; !k.lost {
		r.checkResponse(c, &k.request, response, lost)
		c.doubted = nil
	}
}

func (r *run) followSettlements(c *consumer, reports []report) {
	for _, p := range reports {
		if slices.Contains(c.held, p.holding) {
			c.held, c.settled = slices.DeleteFunc(c.held, func(h *holding) bool { return h == p.holding }), append(c.settled, p)
		}
		if !r.live(p.holding) {
			r.see("fenced")
			continue
		}
		r.settle(p.claim, p.verdicts)
		if i := slices.IndexFunc(p.verdicts, func(v verdict) bool { return v.kind == "keep" }); i >= 0 {
			r.see("kept")
			c.held = append(c.held, &holding{r.claims[p.claim.order], p.entry.Only(i), p.records[i : i+1], p.progressed[i : i+1]})
		}
	}
}

func (r *run) followRenewals(renewals []*holding) (lost []int) {
	for i, h := range renewals {
		if r.live(h) {
			h.claim.expiry = r.now + lease
		} else {
			lost = append(lost, i)
		}
	}
	return lost
}

func (r *run) followSweep(leases []leased) {
	listed := map[int]bool{}
	for _, l := range leases {
		listed[l.order] = true
	}
	for _, c := range r.claimsInOrder() {
		if listed[c.order] {
			continue
		}
		if c.expiry+lease/2 > r.now {
			r.Fatalf("claim %d, which expires at tick %d, is gone at %d", c.order, c.expiry, r.now)
		}
		r.see("swept")
		r.takeBack(c, true)
	}
}

// adopt follows the shard in making jobs of what was pushed, which it does in steps.
func (r *run) adopt(d dump, leases []leased) {
	left := 0
	for _, element := range slices.Concat(d.all("processing"), d.values["ready"]) {
		if element != bell {
			left++
		}
	}
	adopted := len(r.pushed) - (left - len(leases))
	if adopted < min(len(r.pushed), 100) || adopted > len(r.pushed) {
		r.Fatalf("%d of %d pushed jobs were adopted", adopted, len(r.pushed))
	}
	for _, j := range r.pushed[:adopted] {
		r.see("adopted")
		r.admit(j)
	}
	r.pushed = r.pushed[adopted:]
}

func (r *run) followClaims(leases []leased, held map[string]int, headroom int) (made []*claim) {
	for _, l := range leases {
		if r.claims[l.order] != nil {
			continue
		}
		if held[l.tenant]++; headroom > 0 && held[l.tenant] > headroom {
			r.Fatalf("%q holds %d runs, over the headroom of %d", l.tenant, held[l.tenant], headroom)
		}
		c, a := &claim{order: l.order, expiry: r.now + lease}, r.accounts[l.tenant]
		for _, ref := range l.refs {
			lane := a.next()
			if lane == nil || (*lane)[0].ref != ref {
				r.Fatalf("%s was claimed, but is not the next job of %q", ref, l.tenant)
			}
			if r.allowedAt(l.tenant, a.leastSpent) > r.now {
				r.Fatalf("%s was claimed while %q is paused or at a limit of %+v", ref, l.tenant, r.limits(l.tenant))
			}
			if r.limits(l.tenant).Rate > 0 {
				a.spend(1)
			}
			(*lane)[0].state = shard.Running
			c.jobs, *lane = append(c.jobs, (*lane)[0]), (*lane)[1:]
		}
		r.claims[l.order], made = c, append(made, c)
	}
	return made
}

// checkNothingOverdue checks that no worker was left idle while a job could run.
func (r *run) checkNothingOverdue(request *shard.Request, claims int, held map[string]int) {
	spare := request.Room == plenty && len(r.in(shard.Running)) < 256 || request.Room >= shard.Worker && claims == 0
	if !spare || request.Grant.Reach != tenant.Unbounded {
		return
	}
	for name, a := range r.accounts {
		switch {
		case request.Headroom > 0 && held[name] >= request.Headroom:
		case r.claimableAt(name) <= r.now:
			r.Fatalf("%q has a job that may run, and there was room for it", name)
		case a.next() != nil:
			r.see("held back")
		}
	}
}

func (r *run) checkResponse(c *consumer, request *shard.Request, response *shard.Response, lost []int) {
	if r.alarm = (time.Time{}); response.Due >= 0 {
		r.alarm = at(r.now).Add(response.Due)
	}
	var got, want facts
	got.add("renewals %v are lost, and there are %d runs", response.Lost, len(response.Runs))
	want.add("renewals %v are lost, and there are %d runs", lost, len(c.doubted))
	got = append(got, response.Cancelled...)
	for _, j := range r.in(shard.Running) {
		if j.cancelled {
			want = append(want, string(j.ref))
		}
	}
	r.agree(got, want)

	load := 0
	for i, run := range response.Runs {
		h := &holding{claim: c.doubted[i], entry: run.Entry, records: make([]shard.Record, len(run.Records)), progressed: make([]bool, len(run.Records))}
		for n, j := range h.claim.jobs {
			r.must(h.records[n].Decode(run.Records[n]))
			r.checkRecord(j, run.Entry.Ref(n), h.records[n])
		}
		c.held, load = append(c.held, h), load+run.Load
	}
	// Each run's load is rounded up.
	if load > request.Room+len(response.Runs) {
		r.Fatalf("runs with a load of %d were claimed into room for %d", load, request.Room)
	}
	for _, each := range r.claims {
		if !slices.Contains(c.doubted, each) && (r.alarm.IsZero() || r.alarm.After(at(max(each.expiry, r.now)+lease/2))) {
			r.Fatalf("claim %d expires at %v, and consumers sleep until %v", each.order, at(each.expiry), r.alarm)
		}
	}
	for name := range r.accounts {
		if r.claimableAt(name) <= r.now && response.Report.Standing == tenant.Idle && response.Due != 0 {
			r.Fatalf("the shard says that it is idle, but %q may run", name)
		}
	}
}

func (r *run) checkRecord(j *job, ref shard.Ref, record shard.Record) {
	if strings.Contains(record.Error, poisoned) {
		r.see("poisoned")
		record.Error = poisoned
	}
	describe := func(ref shard.Ref, c shard.Record) string {
		return fmt.Sprintf("%s %q key %q, ID %q, batch %q, kind %q, priority %d, %d attempts, %d losses, error %q, payload %q",
			ref, c.Tenant, c.Key, c.CallerID, c.Batch, c.Kind, c.Priority, c.Attempts, c.Losses, c.Error, c.Payload)
	}
	if got, want := describe(ref, record), describe(j.ref, j.record); got != want {
		r.Fatalf("the record is\n%.400s, not\n%.400s", got, want)
	}
}
