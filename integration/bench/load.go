package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

// epoch is what the times in payloads and accounts count from.
var epoch = time.Now()

// timedPayload is a payload that tells its handler how long to take, and when it was made.
func timedPayload(takes time.Duration) []byte {
	payload := make([]byte, payloadBytes)
	binary.LittleEndian.PutUint64(payload, uint64(takes))
	binary.LittleEndian.PutUint64(payload[8:], uint64(time.Since(epoch)))
	return payload
}

func jobTime(payload []byte) time.Duration { return time.Duration(binary.LittleEndian.Uint64(payload)) }

func age(payload []byte) time.Duration {
	return time.Since(epoch) - time.Duration(binary.LittleEndian.Uint64(payload[8:]))
}

// backlog is one tenant's waiting jobs.
type backlog struct {
	tenant string
	// weight is 1 or more.
	weight int
	// times has how long each job takes.
	times []time.Duration
}

// newBacklog draws n job times.
func newBacklog(tenant string, weight, n int, draw func() time.Duration) backlog {
	b := backlog{tenant, weight, make([]time.Duration, n)}
	for i := range b.times {
		b.times[i] = draw()
	}
	return b
}

// lasting draws job times from half to one and a half times mean, enough to add up to work.
func (t *trial) lasting(tenant string, weight int, mean, work time.Duration) backlog {
	return newBacklog(tenant, weight, int(work/mean), func() time.Duration { return t.between(mean/2, 3*mean/2) })
}

// store enqueues backlogs, and sets their weights.
func (t *trial) store(q *fairshard.Queue, backlogs ...backlog) {
	for _, b := range backlogs {
		if b.weight != 1 {
			t.check(q.SetPolicy(t.ctx, b.tenant, tenant.Policy{Weight: b.weight}))
		}
		t.inChunks(len(b.times), batchJobs, batchProducers, func(from, to int) error {
			jobs := make([]fairshard.Job, to-from)
			for i := range jobs {
				jobs[i] = fairshard.Job{Tenant: b.tenant, Payload: timedPayload(b.times[from+i])}
			}
			_, err := q.EnqueueBatch(t.ctx, jobs)
			return err
		})
	}
}

// account adds up the time that handlers spend on one tenant's jobs, those still running included.
type account struct {
	mu                     sync.Mutex
	started, running, peak int
	// sum is the ends of jobs less their starts.
	sum time.Duration
}

// during counts a job as running while do runs.
func (a *account) during(do func()) {
	a.mu.Lock()
	a.started, a.running, a.peak, a.sum = a.started+1, a.running+1, max(a.peak, a.running+1), a.sum-time.Since(epoch)
	a.mu.Unlock()
	do()
	a.mu.Lock()
	a.running, a.sum = a.running-1, a.sum+time.Since(epoch)
	a.mu.Unlock()
}

// balance is an account at one moment.
type balance struct {
	started, running, peak int
	worked                 time.Duration
}

func (a *account) balance() balance {
	a.mu.Lock()
	defer a.mu.Unlock()
	return balance{a.started, a.running, a.peak, a.sum + time.Duration(a.running)*time.Since(epoch)}
}

// ledger has an account for each backlog.
type ledger struct {
	backlogs []backlog
	accounts map[string]*account
}

func newLedger(backlogs ...backlog) *ledger {
	l := &ledger{backlogs, map[string]*account{}}
	for _, b := range backlogs {
		l.accounts[b.tenant] = &account{}
	}
	return l
}

// work is a handler that takes as long as its payload says.
func (l *ledger) work(ctx context.Context, tenant string, payload []byte) {
	l.accounts[tenant].during(func() { pause(ctx, jobTime(payload)) })
}

// usage is what a ledger's tenants used in a window of time.
type usage struct {
	cost
	backlogs []backlog
	// workers has the mean number of workers that each backlog held.
	workers []float64
}

// observe measures for a window of time, through which every tenant must stay backlogged.
func (l *ledger) observe(t *trial, window time.Duration) usage {
	u := usage{backlogs: l.backlogs}
	m := t.startMeter()
	before := make([]balance, len(l.backlogs))
	for i, b := range l.backlogs {
		before[i] = l.accounts[b.tenant].balance()
	}
	t.sleep(window)
	jobs, elapsed := 0, m.lap()
	for i, b := range l.backlogs {
		after := l.accounts[b.tenant].balance()
		if after.started >= len(b.times) {
			t.check(fmt.Errorf("tenant %s ran through all %d of its jobs, far more than its share", b.tenant, len(b.times)))
		}
		jobs += after.started - before[i].started
		u.workers = append(u.workers, float64(after.worked-before[i].worked)/float64(elapsed))
	}
	u.cost = m.stop(jobs)
	return u
}

// busy is the mean number of workers in a handler.
func (u usage) busy() (sum float64) {
	for _, held := range u.workers {
		sum += held
	}
	return sum
}

func (u usage) percentBusy(workers int) float64 { return 100 * u.busy() / float64(workers) }

// worstShare is the largest error in a tenant's share, as a percentage of the share that its weight is due.
func (u usage) worstShare() (worst float64) {
	weights := 0
	for _, b := range u.backlogs {
		weights += b.weight
	}
	for i, b := range u.backlogs {
		due := u.busy() * float64(b.weight) / float64(weights)
		worst = max(worst, 100*math.Abs(u.workers[i]/due-1))
	}
	return worst
}

// jain is Jain's index of the workers held: 1 if all are equal, down to 1/n if one tenant has them all.
func (u usage) jain() float64 {
	var squares float64
	for _, held := range u.workers {
		squares += held * held
	}
	return u.busy() * u.busy() / (float64(len(u.workers)) * squares)
}
