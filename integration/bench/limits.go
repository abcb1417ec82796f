package main

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

func init() {
	const capMethod = ` Four consumer processes of 16 workers have a lease of 1 s, and jobs take 10 to 30 ms. Throughput is
		the time inside handlers over 3 s, against what the cap allows. Then a process that is running a job is killed
		and replaced, twice, and 2.5 leases later the cap must be reached again.`
	register("limits/cap", "A tenant has a MaxConcurrency of 3."+capMethod,
		func(t *trial) { concurrencyCap(t, tenant.Policy{MaxConcurrency: 3}, 85) })
	register("limits/sliced-cap", "A spread tenant on 16 shards has a MaxConcurrency of 24."+capMethod,
		func(t *trial) { concurrencyCap(t, tenant.Policy{MaxConcurrency: 24, Spread: true}, 80) })
	register("limits/rate", `A backlogged tenant has a Rate of 40 and a Burst of 5, on four consumer processes. Its jobs are
		counted for 5 s from just before they are enqueued.`, rateLimit)
	register("limits/blocked-tenants", `Four consumer processes of 64 workers drain 500,000 no-op jobs for 60 tenants: alone,
		beside 50,000 paused tenants, and beside 50,000 that have used up a rate of one job an hour. Each of those has jobs
		waiting. The drain is timed by the queue's counts. Medians of interleaved rounds.`, blockedTenants)
	register("limits/no-state-left", `30,000 tenants under a default plan with a cap and a rate each run three jobs, on four
		consumer processes. Up to 10 s later, every key's name and DUMP is searched for their names.`, noStateLeft)
	register("limits/queue-weights", `Four consumer processes of 16 workers each serve two queues, weighted 1 and 3. One queue
		has 2 tenants and 10 ms jobs, and the other 12 tenants and 80 ms jobs; the seed says which. Counted for 5 s, after
		1.5 s; the error is relative to each queue's share.`, queueWeights)
}

func only(q *fairshard.Queue) []weightedQueue { return []weightedQueue{{Name: q.Name()}} }

func concurrencyCap(t *trial, policy tenant.Policy, leastPercent float64) {
	const lease = time.Second
	limit := float64(policy.MaxConcurrency)
	q, jobs := fleet{shards: 16}.newQueue(t), t.lasting(t.name("org"), 1, 20*time.Millisecond, 10*time.Minute)
	t.check(q.SetPolicy(t.ctx, jobs.tenant, policy))
	t.store(q, jobs)
	start := time.Now()
	p := t.startProcesses(processConfig{Queues: only(q), Workers: 16, Lease: lease})
	t.sleep(time.Second)
	steady := p.activity(0, p.watch(3*time.Second))
	t.expect("throughput, of what the cap allows", 100*steady.workers/limit, "%", atLeast(leastPercent))
	for range 2 {
		p.replaceBusy()
		t.sleep(t.between(lease/2, lease))
	}
	t.sleep(2 * lease)
	after := p.watch(time.Second)
	t.expect("most running at once, kills included", float64(p.activity(0, window{start, after.to}).peak), "jobs", exactly(limit))
	t.expect("most running at once after the kills", float64(p.activity(0, after).peak), "jobs", exactly(limit))
}

func rateLimit(t *trial) {
	const rate, burst, seconds = 40, 5, 5
	q, jobs := fleet{}.newQueue(t), t.lasting(t.name("org"), 1, 5*time.Millisecond, 10*time.Second)
	t.check(q.SetPolicy(t.ctx, jobs.tenant, tenant.Policy{Rate: rate, Burst: burst}))
	p := t.startProcesses(processConfig{Queues: only(q), Workers: 16})
	t.sleep(time.Second)
	start := time.Now()
	t.store(q, jobs)
	p.watch(seconds * time.Second)
	delivered := 100 * float64(p.activity(0, window{start, start.Add(seconds * time.Second)}).started-burst) / (rate * seconds)
	t.expect("delivered beyond the burst, of the rate", delivered, "%", atLeast(90))
	t.expect("delivered beyond the burst, of the rate", delivered, "%", atMost(100))
}

// awaitUnfinished waits until no more than n jobs are left, and returns how many are. It asks seldom, since each
// count is a call to every shard.
func (o *ours) awaitUnfinished(n int) (left int) {
	o.t.await("the backlog to fall", func() bool {
		o.t.sleep(20 * time.Millisecond)
		left = int(o.unfinished())
		return left <= n
	})
	return left
}

func blockedTenants(t *trial) {
	const crowd, jobsEach = 50_000, 2
	names, n := t.names("blocked", crowd), t.about(500_000)
	variants := []string{"alone", "beside paused tenants", "beside throttled tenants"}
	rounds := make([][]cost, len(variants))
	t.rounds(len(variants), func(variant int) {
		o, stuck := newOurs(t), 0
		blocked := *o
		blocked.tenants = names
		switch variant {
		case 1:
			t.inChunks(crowd, 1, producers, func(i, _ int) error { return o.queue.PauseTenant(t.ctx, names[i], time.Time{}) })
			stuck = crowd * jobsEach
			blocked.fill(stuck)
		case 2:
			policies := map[string]tenant.Policy{}
			for _, name := range names {
				policies[name] = tenant.Policy{Rate: 1.0 / 3600, Burst: 1}
			}
			t.check(o.queue.SetPolicies(t.ctx, policies))
			stuck = crowd * jobsEach
			blocked.fill(stuck + crowd)
			stop := blocked.consume(func() {})
			blocked.awaitUnfinished(stuck)
			stop()
		}
		o.fill(n)
		t.startProcesses(processConfig{Queues: only(o.queue), Workers: 64, Silent: true})
		o.awaitUnfinished(stuck + n - n/20)
		m := t.startMeter()
		from := int(o.unfinished())
		rounds[variant] = append(rounds[variant], m.stop(from-o.awaitUnfinished(stuck+n/10)))
	})
	for i, name := range variants {
		c := typical(rounds[i])
		t.note("drain "+name, c.rate(), "jobs/s")
		t.note("drain "+name+": Redis CPU a job", c.each(micros(c.redisCPU)), "µs")
	}
	for i, name := range variants[1:] {
		t.expect("speed "+name, 100*speedup(rounds[i+1], rounds[0]), "%", atLeast(80))
	}
}

// keysMentioning counts all keys, and those that have text in their name or value.
func (t *trial) keysMentioning(text string) (all, mentioning int) {
	t.check(t.servers.Each(func(n *harness.Node) error {
		if err := n.Client.ConfigSet(t.ctx, "rdbcompression", "no").Err(); err != nil {
			return err
		}
		keys, err := n.Client.Keys(t.ctx, "*").Result()
		for _, key := range keys {
			if all++; strings.Contains(key+n.Client.Dump(t.ctx, key).Val(), text) { // A key may have gone since.
				mentioning++
			}
		}
		return err
	}))
	return all, mentioning
}

func noStateLeft(t *trial) {
	o, stem := newOurs(t), t.name("passing")
	o.tenants = t.names(stem, t.about(30_000))
	t.check(o.queue.SetPlan(t.ctx, fairshard.DefaultPlan, tenant.Policy{MaxConcurrency: 2, Rate: 20}))
	o.fill(3 * len(o.tenants))
	_, left := t.keysMentioning(stem)
	t.expect("keys that mention the tenants while they have jobs", float64(left), "", atLeast(1))
	t.startProcesses(processConfig{Queues: only(o.queue), Workers: 64, Silent: true})
	o.awaitUnfinished(0)
	patience, cancel := context.WithTimeout(t.ctx, 10*time.Second)
	defer cancel()
	var all int
	for left > 0 && patience.Err() == nil {
		t.sleep(time.Second)
		all, left = t.keysMentioning(stem)
	}
	t.note("keys left, on "+number(float64(o.queue.Shards()))+" shards", float64(all), "")
	t.expect("keys that mention them afterwards", float64(left), "", exactly(0))
}

func queueWeights(t *trial) {
	const workers = 16
	weights := []int{1, 3}
	if t.rand.IntN(2) == 0 {
		slices.Reverse(weights)
	}
	var queues []weightedQueue
	for i, load := range []struct {
		tenants int
		mean    time.Duration
	}{{2, 10 * time.Millisecond}, {12, 80 * time.Millisecond}} {
		q := fleet{}.newQueue(t)
		for _, name := range t.names("org", load.tenants) {
			t.store(q, t.lasting(name, 1, load.mean, 5*time.Minute))
		}
		queues = append(queues, weightedQueue{q.Name(), weights[i]})
	}
	p := t.startProcesses(processConfig{Queues: queues, Workers: workers})
	t.sleep(1500 * time.Millisecond)
	w := p.watch(5 * time.Second)
	light, heavy := p.activity(slices.Index(weights, 1), w).workers, p.activity(slices.Index(weights, 3), w).workers
	t.note("workers busy", 100*(light+heavy)/(processCount*workers), "%")
	t.note("share of the queue with weight 1", 100*light/(light+heavy), "%")
	t.expect("worst error in a share", 100*math.Abs(4*light/(light+heavy)-1), "%", atMost(5))
}
