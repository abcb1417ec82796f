package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairshard/fairshard"
)

// The fairness targets, which fairshard must meet and the control must not.
var (
	shareTarget    = atMost(3)
	jainTarget     = atLeast(0.995)
	survivorTarget = atLeast(100.0 / 3)
)

var (
	busyTarget  = atLeast(95)
	quietTarget = atMost(25)
)

func init() {
	for _, f := range []fleet{{shards: 1, consumers: 1}, {shards: 16, consumers: 1}, {shards: 1, consumers: 5}, {shards: 16, consumers: 5}} {
		f.workers = 150 / f.consumers
		register(fmt.Sprintf("fair/shares-%dx%d", f.shards, f.consumers), fmt.Sprintf(`Shards: %d. Consumers: %d, with 150
			workers in all. Five backlogged tenants have weights 1, 2, 3, 5 and 9, and mean job times of 5, 20, 60, 150 and
			300 ms in an order drawn from the seed. Time inside handlers is counted for 5 s, after 1.5 s. A tenant's error
			is relative to its own share: 5.15%% for 5%% is an error of 3%%.`, f.shards, f.consumers), func(t *trial) {
			u := weightedShares(t, f, f.serve)
			t.noteCost("handled", u.cost)
			t.expect("worst error in a share", u.worstShare(), "%", shareTarget)
			t.expect("workers busy", u.percentBusy(f.size()), "%", busyTarget)
			noteShares(t, u)
		})
	}
	register("fair/many-tenants", `300 backlogged tenants of equal weight, with mean job times from 5 to 100 ms, on one
		consumer of 300 workers. Jain's index of their time inside handlers over 4 s, after 1 s.`, func(t *trial) {
		u := manyTenants(t, crowdFleet.serve)
		t.noteCost("handled", u.cost)
		t.note("workers busy", u.percentBusy(crowdFleet.size()), "%")
		t.expect("Jain index", u.jain(), "", jainTarget)
	})
	register("fair/quiet-tenant", `One tenant has 500,000 jobs of 25 to 75 ms waiting for 40 workers. Twenty quiet tenants,
		one of them on its shard, send 500 such jobs about 10 ms apart. The wait is from the call to Enqueue until the
		handler starts.`, quietTenant)
	register("fair/hanging-tenant", `Two backlogged tenants share 40 workers with jobs of 10 to 30 ms. After a second, every
		job that one of them starts hangs for good. The figure is the other's share of the workers in the worst half
		second of the next three.`, func(t *trial) {
		t.expect("workers kept by the healthy tenant", hangingTenant(t, smallFleet.serve), "%", survivorTarget)
	})
	register("fair/returning-tenant", `A tenant has all 40 workers of an idle fleet for 1.5 s. Another then floods it, and 2
		to 3 s later the first sends 100 jobs about 25 ms apart. Jobs take 25 to 75 ms.`, returningTenant)
	register("fair/control", `The shares, many-tenants and hanging-tenant cases on a weighted round robin in memory, which
		counts jobs instead of time. It passes by missing their targets, which shows that they can tell the
		difference.`, control)
}

var (
	smallFleet = fleet{consumers: 1, workers: 40}
	crowdFleet = fleet{consumers: 1, workers: 300}
)

// scheduler starts to run backlogs through a handler, until the scope ends.
type scheduler func(t *trial, backlogs []backlog, handle func(ctx context.Context, tenant string, payload []byte))

// serve is the scheduler that fairshard is.
func (f fleet) serve(t *trial, backlogs []backlog, handle func(context.Context, string, []byte)) {
	q := f.newQueue(t)
	t.store(q, backlogs...)
	f.start(t, q, handle)
}

// countJobs is the control: tenants take turns, a number of jobs equal to their weight.
func (f fleet) countJobs(t *trial, backlogs []backlog, handle func(context.Context, string, []byte)) {
	var turns []int
	for i, b := range backlogs {
		turns = append(turns, slices.Repeat([]int{i}, b.weight)...)
	}
	var turn atomic.Int64
	taken := make([]atomic.Int64, len(backlogs))
	t.background(f.size(), func(ctx context.Context, _ int) error {
		for ctx.Err() == nil {
			i := turns[int(turn.Add(1))%len(turns)]
			b := backlogs[i]
			handle(ctx, b.tenant, timedPayload(b.times[int(taken[i].Add(1))%len(b.times)]))
		}
		return nil
	})
}

// steadyUsage runs backlogs, and observes them after a warm-up.
func steadyUsage(t *trial, serve scheduler, backlogs []backlog, warmUp, window time.Duration) usage {
	l := newLedger(backlogs...)
	serve(t, backlogs, l.work)
	t.sleep(warmUp)
	return l.observe(t, window)
}

func weightedShares(t *trial, f fleet, serve scheduler) usage {
	const warmUp, window = 1500 * time.Millisecond, 5 * time.Second
	weights, means := []int{1, 2, 3, 5, 9}, []int{5, 20, 60, 150, 300}
	var backlogs []backlog
	for i, pick := range t.rand.Perm(len(means)) {
		mean := time.Duration(means[pick]) * time.Millisecond
		backlogs = append(backlogs, t.lasting(t.name("org"), weights[i], mean, time.Duration(f.size())*(warmUp+window)))
	}
	return steadyUsage(t, serve, backlogs, warmUp, window)
}

func noteShares(t *trial, u usage) {
	for i, b := range u.backlogs {
		t.note(fmt.Sprintf("share at weight %d, jobs of %.0f ms", b.weight, millis(percentile(b.times, 50))), 100*u.workers[i]/u.busy(), "%")
	}
}

func manyTenants(t *trial, serve scheduler) usage {
	var backlogs []backlog
	for _, name := range t.names("org", 300) {
		backlogs = append(backlogs, t.lasting(name, 1, t.between(5*time.Millisecond, 100*time.Millisecond), 20*time.Second))
	}
	return steadyUsage(t, serve, backlogs, time.Second, 4*time.Second)
}

func hangingTenant(t *trial, serve scheduler) float64 {
	healthy := t.lasting(t.name("org"), 1, 20*time.Millisecond, 5*time.Minute)
	sick := t.lasting(t.name("org"), 1, 20*time.Millisecond, 5*time.Minute)
	l := newLedger(healthy, sick)
	var hanging atomic.Bool
	serve(t, l.backlogs, func(ctx context.Context, tenant string, payload []byte) {
		if tenant == sick.tenant && hanging.Load() {
			payload = timedPayload(trialTimeout)
		}
		l.work(ctx, tenant, payload)
	})
	t.sleep(t.between(time.Second, 1200*time.Millisecond))
	hanging.Store(true)
	least := float64(smallFleet.size())
	for range 6 {
		least = min(least, l.observe(t, 500*time.Millisecond).workers[0])
	}
	return 100 * least / float64(smallFleet.size())
}

func control(t *trial) {
	t.scope(func() {
		f := fleet{consumers: 1, workers: 150}
		u := weightedShares(t, f, f.countJobs)
		t.expect("worst error in a share", u.worstShare(), "%", shareTarget.opposite())
		noteShares(t, u)
	})
	t.scope(func() { t.expect("Jain index", manyTenants(t, crowdFleet.countJobs).jain(), "", jainTarget.opposite()) })
	t.expect("workers kept by the healthy tenant", hangingTenant(t, smallFleet.countJobs), "%", survivorTarget.opposite())
}

// probe times the waits of jobs that it sends, among others that it only runs.
type probe struct {
	mu     sync.Mutex
	waits  []time.Duration
	others account
}

// probeMark, as a payload's last byte, tells a probe's own jobs.
const probeMark = 1

func (p *probe) work(ctx context.Context, _ string, payload []byte) {
	run := func() { pause(ctx, jobTime(payload)) }
	if payload[len(payload)-1] != probeMark {
		p.others.during(run)
		return
	}
	wait := age(payload)
	p.mu.Lock()
	p.waits = append(p.waits, wait)
	p.mu.Unlock()
	run()
}

// send enqueues n jobs of 25 to 75 ms for the tenants in turn, and returns their waits in the order that they started.
func (p *probe) send(t *trial, q *fairshard.Queue, tenants []string, n int, gap time.Duration) []time.Duration {
	for i := range n {
		payload := timedPayload(t.between(25*time.Millisecond, 75*time.Millisecond))
		payload[len(payload)-1] = probeMark
		_, err := q.Enqueue(t.ctx, fairshard.Job{Tenant: tenants[i%len(tenants)], Payload: payload})
		t.check(err)
		t.sleep(t.between(gap/2, 3*gap/2))
	}
	t.await("the quiet jobs", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.waits) >= n
	})
	return p.waits
}

// neighbour returns a new tenant that lives on the same shard as another.
func (t *trial) neighbour(q *fairshard.Queue, of string) string {
	shard := func(tenant string) int {
		home, err := q.Locate(t.ctx, tenant)
		t.check(err)
		return home.Shard
	}
	for {
		if name := t.name("org"); shard(name) == shard(of) {
			return name
		}
	}
}

func quietTenant(t *trial) {
	const mean = 50 * time.Millisecond
	q, flood := smallFleet.newQueue(t), t.lasting(t.name("flood"), 1, mean, 500_000*mean)
	t.store(q, flood)
	var p probe
	smallFleet.start(t, q, p.work)
	t.sleep(time.Second)
	waits := p.send(t, q, append(t.names("org", 19), t.neighbour(q, flood.tenant)), 500, 10*time.Millisecond)
	t.note("p50 wait", millis(percentile(waits, 50)), "ms")
	t.expect("p99 wait", millis(percentile(waits, 99)), "ms", quietTarget)
}

func returningTenant(t *trial) {
	const mean = 50 * time.Millisecond
	q, early := smallFleet.newQueue(t), t.lasting(t.name("org"), 1, mean, time.Duration(smallFleet.size())*1500*time.Millisecond)
	var p probe
	smallFleet.start(t, q, p.work)
	t.store(q, early)
	t.await("the first tenant's jobs", func() bool { return p.others.balance().started >= len(early.times) })
	t.store(q, t.lasting(t.neighbour(q, early.tenant), 1, mean, 20_000*mean))
	t.sleep(t.between(2*time.Second, 3*time.Second))
	waits := p.send(t, q, []string{early.tenant}, 100, 25*time.Millisecond)
	t.expect("wait of its first job", millis(waits[0]), "ms", quietTarget)
	t.expect("p99 wait", millis(percentile(waits, 99)), "ms", quietTarget)
}
