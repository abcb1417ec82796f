package main

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/integration/harness"
)

func init() {
	const instantMethod = `A tenant with no-op jobs and one with jobs of 250 to 750 ms are both backlogged on one consumer
		of 256 workers. Counted after 0.6 s, for 3 s or until the no-ops are nearly gone.`
	register("scale/instant-and-slow", instantMethod, func(t *trial) { instantAndSlow(t, nil) })
	register("scale/instant-and-slow-1ms", instantMethod+" A proxy adds 1 ms to each round trip.",
		func(t *trial) { instantAndSlow(t, t.overNetwork) })
	register("scale/round-trips", `One consumer of 128 workers runs 2 ms jobs for 60 tenants, through a proxy that adds 1 ms
		to each round trip. Counted for 3 s, after 1 s. Sleeps overrun, which would make the case easier, so
		they are shortened until their mean is 2 ms.`, roundTrips)
	register("scale/heavy-tail", `Two tenants of equal weight share 100 workers. One has jobs of 10 to 30 ms; the other's
		are Pareto with shape 1.1, from 4 ms to 3 s. Counted for 8 s, after 2 s; the error is relative to a share of
		50%.`, heavyTail)
	register("scale/hoarding", `Eight consumers of 2 workers and one of 32 drain a tenant's 30,000 no-op jobs, behind which
		are 40 jobs of a second. There are workers for all 40, so the figure is the time from the start of the first of
		them to the start of the last job of any kind. The worst of the rounds.`, hoarding)
	register("scale/in-flight", `One tenant's jobs of 0.5 to 1.5 s run on 4 consumers of 5,000 workers. Counted for 4 s,
		after 2.5 s.`, inFlight)
}

// overNetwork connects with a round trip of 1 ms.
func (t *trial) overNetwork(int) redis.UniversalClient {
	return t.clientThrough(&harness.Proxy{RoundTrip: time.Millisecond})
}

func instantAndSlow(t *trial, connect func(int) redis.UniversalClient) {
	f, instant, n := fleet{consumers: 1, workers: drainWorkers, connect: connect}, newOurs(t), t.about(1_500_000)
	instant.tenants = instant.tenants[:1]
	instant.fill(n)
	l := newLedger(t.lasting(t.name("org"), 1, 500*time.Millisecond, time.Duration(f.size())*time.Minute))
	t.store(instant.queue, l.backlogs...)
	var noOps atomic.Int64
	f.start(t, instant.queue, func(ctx context.Context, tenant string, payload []byte) {
		if tenant == instant.tenants[0] {
			noOps.Add(1)
			return
		}
		l.work(ctx, tenant, payload)
	})
	t.sleep(600 * time.Millisecond)
	slow := l.accounts[l.backlogs[0].tenant]
	m := t.startMeter()
	warm, before := noOps.Load(), slow.balance()
	t.await("the window", func() bool { return m.lap() > 3*time.Second || noOps.Load() > int64(n-n/20) })
	worked := slow.balance().worked - before.worked
	c := m.stop(int(noOps.Load() - warm))
	t.note("window", c.elapsed.Seconds(), "s")
	t.noteCost("no-ops", c)
	t.expect("workers held by the slow tenant", 100*float64(worked)/float64(c.elapsed)/float64(f.size()), "%", atLeast(48))
	t.expect("no-op rate", c.rate(), "jobs/s", atLeast(50_000))
}

func roundTrips(t *trial) {
	const takes = 2 * time.Millisecond
	f := fleet{consumers: 1, workers: 128, connect: t.overNetwork}
	var backlogs []backlog
	for _, name := range t.names("org", usualTenants) {
		backlogs = append(backlogs, newBacklog(name, 1, t.about(6000), func() time.Duration { return takes }))
	}
	l := newLedger(backlogs...)
	var overrun atomic.Int64
	f.serve(t, backlogs, func(ctx context.Context, tenant string, _ []byte) {
		l.accounts[tenant].during(func() {
			start := time.Now()
			pause(ctx, takes-min(time.Duration(overrun.Load()), 3*takes/4))
			overrun.Add(int64(time.Since(start)-takes) / 4096)
		})
	})
	t.sleep(time.Second)
	u := l.observe(t, 3*time.Second)
	t.noteCost("handled", u.cost)
	t.note("mean time in a handler", 1e3*u.busy()/u.rate(), "ms")
	t.expect("workers busy", u.percentBusy(f.size()), "%", busyTarget)
}

func heavyTail(t *trial) {
	const shape, shortest, longest = 1.1, 4 * time.Millisecond, 3 * time.Second
	f := fleet{consumers: 1, workers: 100}
	heavy := newBacklog(t.name("org"), 1, 100_000, func() time.Duration {
		return time.Duration(min(float64(longest), float64(shortest)*math.Exp(t.rand.ExpFloat64()/shape)))
	})
	even := t.lasting(t.name("org"), 1, 20*time.Millisecond, 20*time.Minute)
	u := steadyUsage(t, f.serve, []backlog{heavy, even}, 2*time.Second, 8*time.Second)
	t.note("share of the heavy-tailed tenant", 100*u.workers[0]/u.busy(), "%")
	t.note("workers busy", u.percentBusy(f.size()), "%")
	t.expect("error in its share", u.worstShare(), "%", shareTarget)
}

func hoarding(t *trial) {
	const slowJobs = 40
	var spans []time.Duration
	t.rounds(1, func(int) {
		small, large := fleet{consumers: 8, workers: 2}, fleet{consumers: 1, workers: 32}
		q, name := small.newQueue(t), t.name("org")
		fast := newBacklog(name, 1, t.about(30_000), func() time.Duration { return 0 })
		slow := newBacklog(name, 1, slowJobs, func() time.Duration { return time.Second })
		var started atomic.Int64
		firstSlow := sync.OnceValue(time.Now)
		handle := func(ctx context.Context, _ string, payload []byte) {
			if jobTime(payload) > 0 {
				firstSlow()
			}
			started.Add(1)
			pause(ctx, jobTime(payload))
		}
		small.start(t, q, handle)
		large.start(t, q, handle)
		t.sleep(300 * time.Millisecond)
		t.store(q, fast, slow)
		t.await("every job to start", func() bool { return started.Load() >= int64(len(fast.times)+slowJobs) })
		spans = append(spans, time.Since(firstSlow()))
	})
	t.expect("longest wait beside an idle worker", millis(percentile(spans, 100)), "ms", atMost(250))
}

func inFlight(t *trial) {
	f := fleet{consumers: 4, workers: 5000}
	l := newLedger(t.lasting(t.name("org"), 1, time.Second, time.Duration(f.size())*12*time.Second))
	f.serve(t, l.backlogs, l.work)
	t.sleep(2500 * time.Millisecond)
	u := l.observe(t, 4*time.Second)
	t.noteCost("handled", u.cost)
	t.note(fmt.Sprintf("most in flight, of %d", f.size()), float64(l.accounts[l.backlogs[0].tenant].balance().peak), "jobs")
	t.expect("workers busy", u.percentBusy(f.size()), "%", atLeast(99))
	t.expect("Redis CPU a job", u.each(micros(u.redisCPU)), "µs", atMost(35))
}
