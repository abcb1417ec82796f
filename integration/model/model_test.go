// Package model runs random operations on one shard's scripts, on a real server, beside a naive model of a queue.
// After each operation, everything that Redis holds must be what the model says.
//
// Runs are seeded. For others, or more, pass -rapid.seed and -rapid.checks.
package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// The model's time is a count of ticks. A tick is long enough for real time not to matter, and makes a rate of one
// job a tick exact in binary.
const (
	tick     = 64 * time.Second
	forever  = math.MaxInt32
	lease    = 4
	maxBurst = 3
	strikes  = 3
)

func at(ticks int) time.Time { return time.Unix(1_800_000_000, 0).Add(span(ticks)) }

func span(ticks int) time.Duration { return time.Duration(ticks) * tick }

type job struct {
	record shard.Record // as a consumer should see it
	ref    shard.Ref    // "" until Redis has shown it
	state  shard.State
	due    int
	ended  int // when it became dead, or ended

	strikes           int
	trial, cancelled  bool
	progress, outcome string
	gone              bool
	batch             *batch // nil once the job has been counted
}

type scope struct{ tenant, label string }

type account struct {
	lanes  [3][]*job // high, normal, low
	policy tenant.Policy
	pause  int
	// The rate tokens spent are known exactly, except just after the rate has changed.
	leastSpent, mostSpent int
}

// claim is one entry of the leases.
type claim struct {
	order  int
	jobs   []*job
	expiry int
}

type batch struct {
	id, tenant                      string
	total, succeeded, dropped, dead int
	sealed, finished                bool
	finisher                        *job
}

// model is what a queue does, written with no thought for cost.
type model struct {
	now      int
	jobs     []*job // all that there have been
	accounts map[string]*account
	lines    map[scope][]*job // the first of each holds the key
	ids      map[scope]*job   // the latest job with each ID
	claims   map[int]*claim
	batches  []*batch
	pushed   []*job
	plans    map[string]tenant.Policy
	pause    int
	deadAge  int
	totals   shard.Stats

	returning []*job
}

func newModel() *model {
	m := &model{accounts: map[string]*account{}, lines: map[scope][]*job{}, ids: map[scope]*job{}, claims: map[int]*claim{}, plans: map[string]tenant.Policy{}}
	for _, name := range tenantNames {
		m.accounts[name] = &account{}
	}
	return m
}

func (m *model) limits(name string) tenant.Policy {
	return m.accounts[name].policy.Effective(name, m.plans)
}

func (m *model) in(states ...shard.State) (jobs []*job) {
	for _, j := range m.jobs {
		if !j.gone && slices.Contains(states, j.state) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (m *model) count(name string, states ...shard.State) (n int) {
	for _, j := range m.jobs {
		if !j.gone && j.record.Tenant == name && slices.Contains(states, j.state) {
			n++
		}
	}
	return n
}

func (m *model) lane(j *job) *[]*job { return &m.accounts[j.record.Tenant].lanes[1-j.record.Priority] }

func (j *job) key() scope { return scope{j.record.Tenant, j.record.Key} }

// within reports whether a job that has ended did so less than d ago.
func (m *model) within(j *job, d time.Duration) bool { return span(m.now-j.ended) < d }

func (m *model) holderOf(id scope) *job {
	if j := m.ids[id]; j != nil && (!j.gone || m.within(j, j.record.DedupeFor)) {
		return j
	}
	return nil
}

// enqueue returns the job that has the same ID, or why this one is refused.
func (m *model) enqueue(j *job) (*job, error) {
	name := j.record.Tenant
	limit := m.limits(name).MaxBacklog
	switch holder := m.holderOf(scope{name, j.record.CallerID}); {
	case holder != nil:
		return holder, nil
	case j.batch != nil && (j.batch.sealed || j.batch.tenant != name):
		return nil, shard.ErrBatchClosed
	case limit > 0 && int64(m.count(name, shard.Waiting, shard.Blocked, shard.Scheduled)) >= limit:
		return nil, shard.ErrBacklogFull
	}
	m.admit(j)
	return nil, nil
}

func (m *model) admit(j *job) {
	if j.record.CallerID != "" {
		m.ids[scope{j.record.Tenant, j.record.CallerID}] = j
	}
	if j.batch != nil {
		j.batch.total++
	}
	m.jobs = append(m.jobs, j)
	m.totals.Enqueued++
	m.join(j)
}

func (m *model) join(j *job) {
	if j.record.Key != "" {
		if m.lines[j.key()] = append(m.lines[j.key()], j); len(m.lines[j.key()]) > 1 {
			j.state = shard.Blocked
			return
		}
	}
	m.queue(j)
}

func (m *model) queue(j *job) {
	if j.state = shard.Scheduled; j.due <= m.now {
		j.state = shard.Waiting
		*m.lane(j) = append(*m.lane(j), j)
	}
}

func (m *model) promote() {
	jobs := m.in(shard.Scheduled)
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Or(a.due-b.due, cmp.Compare(a.ref, b.ref)) })
	for _, j := range jobs {
		m.queue(j)
	}
}

func (m *model) expireDead() (expired int) {
	for _, j := range m.in(shard.Dead) {
		if m.deadAge > 0 && j.ended+m.deadAge <= m.now {
			m.finish(j, shard.Dead, j.record.Error)
			expired++
		}
	}
	return expired
}

func without(jobs []*job, j *job) []*job {
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}

// release lets go of the job's key, and counts it in its batch.
func (m *model) release(j *job, outcome shard.State) {
	if line := m.lines[j.key()]; slices.Contains(line, j) {
		held := line[0] == j
		if m.lines[j.key()] = without(line, j); len(line) == 1 {
			delete(m.lines, j.key())
		} else if held {
			m.queue(line[0])
		}
	}
	switch {
	case j.batch == nil:
	case outcome == shard.StateSucceeded:
		j.batch.succeeded++
	case outcome == shard.Dead:
		j.batch.dead++
	default:
		j.batch.dropped++
	}
	j.batch, j.state, j.ended = nil, outcome, m.now
}

func (m *model) finish(j *job, outcome shard.State, result string) {
	m.release(j, outcome)
	j.gone, j.outcome, j.cancelled = true, result, false
}

func (m *model) bury(j *job) {
	m.release(j, shard.Dead)
	m.totals.Buried++
}

func (m *model) finishBatches() {
	for _, b := range m.batches {
		if b.sealed && !b.finished && b.succeeded+b.dropped+b.dead == b.total {
			if b.finished = true; b.finisher != nil {
				b.finisher.due = m.now
				m.admit(b.finisher)
			}
		}
	}
}

func (m *model) cancel(j *job) {
	if j.cancelled = true; j.state == shard.Running {
		return
	}
	*m.lane(j) = without(*m.lane(j), j)
	m.finish(j, shard.StateCancelled, "")
}

func (m *model) runNow(j *job) {
	j.due = m.now
	switch j.state {
	case shard.Scheduled:
		m.queue(j)
	case shard.Dead:
		j.record.Attempts, j.record.Losses, j.strikes = 0, 0, 0
		m.join(j)
	}
}

// verdict is a consumer's word on one job.
type verdict struct {
	kind  string
	delay int
	text  string
}

func (m *model) settle(c *claim, verdicts []verdict) {
	var kept []*job
	for i, j := range c.jobs {
		if verdicts[i].kind == "keep" {
			kept = append(kept, j)
		} else {
			m.settleJob(j, verdicts[i])
		}
	}
	if delete(m.claims, c.order); kept != nil {
		m.claims[c.order] = &claim{order: c.order, jobs: kept, expiry: m.now + lease}
	}
}

func (m *model) settleJob(j *job, v verdict) {
	j.trial = false
	if v.kind == "succeed" {
		m.totals.Succeeded++
	}
	switch {
	case j.cancelled:
		m.finish(j, shard.StateCancelled, "")
	case v.kind == "succeed":
		m.finish(j, shard.StateSucceeded, v.text)
	case v.kind == "drop":
		m.finish(j, shard.StateDropped, v.text)
	case v.kind == "return":
		m.accounts[j.record.Tenant].spend(-1)
		m.returning = append(m.returning, j)
	default:
		if v.kind != "defer" {
			j.record.Losses, j.strikes = 0, 0
		} else {
			m.accounts[j.record.Tenant].spend(-1)
		}
		if v.kind == "retry" || v.kind == "bury" {
			j.record.Attempts, j.record.Error = j.record.Attempts+1, v.text
			m.totals.Failed++
		}
		if j.due = m.now + v.delay; v.kind == "bury" {
			m.bury(j)
		} else {
			m.queue(j)
		}
	}
}

// poisoned stands for the error of a job that has lost too many leases on trial.
const poisoned = "lost its lease"

func (m *model) takeBack(c *claim, expired bool) {
	delete(m.claims, c.order)
	for _, j := range c.jobs {
		if j.cancelled {
			m.finish(j, shard.StateCancelled, "")
			continue
		}
		if expired {
			if j.record.Losses++; j.trial {
				j.strikes++
			}
			m.totals.Recovered++
		}
		if j.trial = false; j.strikes == strikes {
			j.record.Error = poisoned
			m.bury(j)
		} else {
			m.returning = append(m.returning, j)
		}
	}
}

func (m *model) putBack() {
	for _, j := range slices.Backward(m.returning) {
		j.state, *m.lane(j) = shard.Waiting, slices.Insert(*m.lane(j), 0, j)
	}
	m.returning = nil
}

func (m *model) claimsInOrder() []*claim {
	return slices.SortedFunc(maps.Values(m.claims), func(a, b *claim) int { return a.order - b.order })
}

func (a *account) spend(tokens int) {
	a.leastSpent, a.mostSpent = max(0, a.leastSpent+tokens), max(0, a.mostSpent+tokens)
}

func (a *account) next() *[]*job {
	for i := range a.lanes {
		if len(a.lanes[i]) > 0 {
			return &a.lanes[i]
		}
	}
	return nil
}

func (m *model) passTime(ticks int) {
	m.now += ticks
	for _, a := range m.accounts {
		a.spend(-ticks)
	}
}

// reconfigure makes a change to the controls.
func (m *model) reconfigure(change func()) {
	before := map[string]tenant.Policy{}
	for name := range m.accounts {
		before[name] = m.limits(name)
	}
	change()
	for name, a := range m.accounts {
		if after := m.limits(name); after.Rate != before[name].Rate || after.Burst != before[name].Burst {
			a.leastSpent, a.mostSpent = 0, max(a.mostSpent, maxBurst)
		}
	}
}

// allowedAt returns when the tenant's controls next let it start a job, if it has spent so many tokens.
func (m *model) allowedAt(name string, spent int) int {
	limits := m.limits(name)
	if limits.MaxConcurrency > 0 && m.count(name, shard.Running) >= limits.MaxConcurrency {
		return forever
	}
	when := max(m.now, m.pause, m.accounts[name].pause)
	if limits.Rate > 0 {
		when = max(when, m.now+spent+1-max(limits.Burst, 1))
	}
	return when
}

// claimableAt returns by when the tenant is sure to have a job that can be claimed, if nothing else happens.
func (m *model) claimableAt(name string) int {
	a, first := m.accounts[name], forever
	if a.next() != nil {
		first = m.now
	}
	for _, j := range m.in(shard.Scheduled) {
		if j.record.Tenant == name {
			first = min(first, j.due)
		}
	}
	return max(first, m.allowedAt(name, a.mostSpent))
}
