package main

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

func init() {
	const inProcess = " The consumers are groups in one process, each with its own Queue and connections, started 5 ms apart."
	register("scale/idle-fleet", `200 consumers of 4 workers idle on 32 shards. After 3 s, blocked_clients and the CPU of Redis
		and of the consumers are measured for 5 s. Then 500 jobs are sent one at a time, 2 to 6 ms apart.`+inProcess, idleFleet)
	register("scale/busy-fleet", `200 consumers of 4 workers serve 64 backlogged tenants on 64 shards. Weights are 1 or 2, and
		mean job times 300 to 900 ms, which makes about 1,500 jobs a second: a load that two cores can carry. Counted for
		12 s, after the 8 s in which each consumer first visits each shard. Calls are scripts and BLMOVEs. A share's error is relative to that share.`+inProcess, busyFleet)
	register("scale/burst", `200 consumers of 4 workers idle on 32 shards, until one tenant enqueues a long job for every
		worker. The figure runs from the call to EnqueueBatch until all have started. The worst of the
		rounds.`+inProcess, burst)
	register("scale/stalled-waiter", `As scale/burst with 50 consumers, each behind a proxy. The one whose BLMOVE gets the
		first job hears nothing from Redis from then on. The figure runs until the other 49 are full.`, stalledWaiter)
}

func idleFleet(t *trial) {
	const samples = 500
	f := fleet{shards: 32, consumers: 200, workers: 4}
	producer := &ours{t: t, queue: f.newQueue(t), tenants: t.names("org", 1000), payload: t.payload(payloadBytes)}
	started := make(chan time.Time, 2*samples)
	f.start(t, producer.queue, func(context.Context, string, []byte) { started <- time.Now() })
	t.sleep(3 * time.Second)
	clients := func(field string) float64 {
		n, err := t.servers.Sum(t.ctx, "clients", field)
		t.check(err)
		return n
	}
	var blocked float64
	m := t.startMeter()
	for range 10 {
		t.sleep(500 * time.Millisecond)
		blocked = max(blocked, clients("blocked_clients"))
	}
	c := m.stop(0)
	t.note("connections", clients("connected_clients"), "")
	t.note("calls a second", float64(c.scripts+c.blocks)/c.elapsed.Seconds(), "")
	t.expect("blocked connections", blocked, "", atMost(800))
	t.expect("Redis CPU, of one core", 100*float64(c.redisCPU)/float64(c.elapsed), "%", atMost(5))
	t.expect("consumers' CPU, of one core", 100*float64(c.clientCPU)/float64(c.elapsed), "%", atMost(5))
	waits := t.timePickups(samples, 4*time.Millisecond, producer.enqueue, started)
	t.note("pickup p50", millis(percentile(waits, 50)), "ms")
	t.expect("pickup p99", millis(percentile(waits, 99)), "ms", atMost(10))
}

func busyFleet(t *trial) {
	f := fleet{shards: 64, consumers: 200, workers: 4}
	var backlogs []backlog
	for _, name := range t.names("org", 64) {
		backlogs = append(backlogs, t.lasting(name, 1+t.rand.IntN(2), t.between(300*time.Millisecond, 900*time.Millisecond), 20*time.Minute))
	}
	u := steadyUsage(t, f.serve, backlogs, 8*time.Second, 12*time.Second)
	t.noteCost("handled", u.cost)
	t.expect("calls a job", u.each(float64(u.scripts+u.blocks)), "", atMost(3))
	t.expect("workers busy", u.percentBusy(f.size()), "%", busyTarget)
	t.expect("worst error in a share", u.worstShare(), "%", atMost(5))
}

// timeBurst lets a fleet fall idle, enqueues a job for each worker, and times how long some number take to start.
func timeBurst(t *trial, f fleet, until int) time.Duration {
	q := f.newQueue(t)
	var running account
	f.start(t, q, func(ctx context.Context, _ string, _ []byte) { running.during(func() { <-ctx.Done() }) })
	t.sleep(t.between(2*time.Second, 2500*time.Millisecond))
	jobs, name := make([]fairshard.Job, f.size()), t.name("org")
	for i := range jobs {
		jobs[i] = fairshard.Job{Tenant: name, Payload: t.payload(payloadBytes)}
	}
	start := time.Now()
	_, err := q.EnqueueBatch(t.ctx, jobs)
	t.check(err)
	t.await("the fleet to fill", func() bool { return running.balance().running >= until })
	return time.Since(start)
}

func expectPromptFleet(t *trial, spans []time.Duration) {
	t.note("until the fleet is working, median", millis(percentile(spans, 50)), "ms")
	t.expect("until the fleet is working, worst", millis(percentile(spans, 100)), "ms", atMost(250))
}

func burst(t *trial) {
	f := fleet{shards: 32, consumers: 200, workers: 4}
	var spans []time.Duration
	t.rounds(1, func(int) { spans = append(spans, timeBurst(t, f, f.size())) })
	expectPromptFleet(t, spans)
}

// deliversJob reports whether a reply is a BLMOVE's from a shard, and is not a timeout.
func deliversJob(e harness.Exchange) bool {
	return strings.EqualFold(e.Command[0], "BLMOVE") && strings.HasSuffix(e.Command[1], ":ready") &&
		e.Reply[0] == '$' && e.Reply[1] != '-'
}

func stalledWaiter(t *trial) {
	const nobody = -1
	var spans []time.Duration
	t.rounds(1, func(int) {
		stall, release := context.WithCancel(t.ctx)
		defer release()
		var victim atomic.Int64
		victim.Store(nobody)
		f := fleet{shards: 32, consumers: 50, workers: 4, connect: func(i int) redis.UniversalClient {
			return t.clientThrough(&harness.Proxy{Judge: func(e harness.Exchange) harness.Verdict {
				if deliversJob(e) {
					victim.CompareAndSwap(nobody, int64(i))
				}
				if victim.Load() == int64(i) {
					<-stall.Done()
				}
				return harness.Pass
			}})
		}}
		spans = append(spans, timeBurst(t, f, f.size()-f.workers))
		if victim.Load() == nobody {
			t.check(errors.New("no BLMOVE delivered a job, so no waiter was stalled"))
		}
	})
	expectPromptFleet(t, spans)
}
