package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

func init() {
	register("jobs/features", `300,000 jobs for 60 tenants are enqueued and drained as in core/throughput. Keyed jobs are five
		to a key. Deduplicated ones each have an ID. Delayed ones wait up to 200 ms, and are all due before the drain
		starts, so that it pays for moving them. Batched ones are in an open batch for each tenant. Medians of
		interleaved rounds.`, features)
	register("jobs/due-at-once", `1M jobs for one tenant are due at the same instant, with a consumer running. The figure is the
		longest command in SLOWLOG from before that instant until they are drained; it includes time without a
		core.`, dueAtOnce)
	register("jobs/long-key", `A tenant's 100,000 jobs on 20,000 keys are drained alone, and behind 1M of its jobs on one key
		whose first never ends. Medians of interleaved rounds. "No slower" allows a fifth for noise.`, longKey)
}

// feature is a kind of job. Its prepare sets the shape of a new queue's n jobs.
type feature struct {
	name    string
	prepare func(t *trial, o *ours, n int)
}

const longestDelay = 200 * time.Millisecond

var jobFeatures = []feature{
	{"plain", func(*trial, *ours, int) {}},
	{"keyed", keyed},
	{"deduplicated", func(t *trial, o *ours, _ int) {
		stem := t.name("order")
		o.shape = func(i int, job *fairshard.Job) { job.ID = stem + strconv.Itoa(i) }
	}},
	{"delayed", func(_ *trial, o *ours, n int) {
		o.shape = func(i int, job *fairshard.Job) { job.Delay = longestDelay * time.Duration(i+1) / time.Duration(n) }
	}},
	{"batched", func(t *trial, o *ours, _ int) {
		id := t.name("import")
		for _, tenant := range o.tenants {
			t.check(o.queue.OpenBatch(t.ctx, tenant, id, &fairshard.Job{}))
		}
		o.shape = func(_ int, job *fairshard.Job) { job.Batch = id }
	}},
}

// keyed gives each key five of a tenant's jobs, far apart.
func keyed(t *trial, o *ours, n int) {
	keys := t.names("endpoint", n/5/len(o.tenants))
	o.shape = func(i int, job *fairshard.Job) { job.Key = keys[i/len(o.tenants)%len(keys)] }
}

func features(t *trial) {
	races, n := make([]race, len(jobFeatures)), t.about(300_000)
	t.rounds(len(jobFeatures), func(i int) {
		o := newOurs(t)
		jobFeatures[i].prepare(t, o, n)
		fill := t.timeFill(o, n)
		t.sleep(longestDelay)
		races[i].add(fill, t.timeDrain(o, n))
	})
	for i, f := range jobFeatures {
		t.noteCost("enqueue, "+f.name, typical(races[i].fill))
		t.noteCost("drain, "+f.name, typical(races[i].drain))
		t.note("enqueue plus drain, "+f.name, typical(races[i].both).rate(), "jobs/s")
	}
	plain, goal := races[0], atLeast(40)
	for i, f := range jobFeatures[1:] {
		r := races[i+1]
		t.expect(f.name+" enqueue, of plain", 100*speedup(r.fill, plain.fill), "%", goal)
		t.expect(f.name+" drain, of plain", 100*speedup(r.drain, plain.drain), "%", goal)
		t.expect(f.name+" enqueue plus drain, of plain", 100*speedup(r.both, plain.both), "%", goal)
	}
}

func dueAtOnce(t *trial) {
	const sample = 100_000
	n := t.about(1_000_000)
	dueAt := func(at time.Time) *ours {
		o := newOurs(t)
		o.tenants, o.shape = o.tenants[:1], func(_ int, job *fairshard.Job) { job.RunAt = at }
		return o
	}
	// The instant must come after the last enqueue, so a sample says how far off to put it.
	var lead time.Duration
	t.scope(func() {
		lead = time.Second + 2*t.timeFill(dueAt(time.Now().Add(time.Hour)), sample).elapsed*time.Duration(n/sample)
	})
	instant := time.Now().Add(lead)
	o := dueAt(instant)
	o.fill(n)
	if late := time.Since(instant); late > 0 {
		t.check(fmt.Errorf("the last job was enqueued %v after it was due", late))
	}
	var c cost
	longest := t.longestCommand(func() { c = t.timeDrain(o, n) })
	t.note("from the instant until all are done", time.Since(instant).Seconds(), "s")
	t.noteCost("drain", c)
	t.expect("longest command", millis(longest), "ms", atMost(50))
}

// besideStuckKey is a queue in which the jobs of one key never end.
type besideStuckKey struct {
	*ours
	key string
}

func (b besideStuckKey) consume(handle func()) func() {
	stuck, release := context.WithCancel(b.t.ctx)
	var running atomic.Int64
	stop := b.t.consume(b.queue, b.workers, func(_ context.Context, job *consumer.Job) error {
		if job.Key != b.key {
			handle()
			return nil
		}
		if running.Add(1) > 1 && stuck.Err() == nil {
			b.t.fail(fmt.Errorf("two jobs with key %s ran at once", b.key))
		}
		<-stuck.Done()
		return nil
	})
	return func() {
		release()
		stop()
	}
}

func longKey(t *trial) {
	var queues [2]besideStuckKey
	for i := range queues {
		queues[i] = besideStuckKey{newOurs(t), t.name("stuck")}
		queues[i].tenants = queues[i].tenants[:1]
	}
	long := queues[1]
	long.shape = func(_ int, job *fairshard.Job) { job.Key = long.key }
	long.fill(t.about(1_000_000))
	var rounds [len(queues)][]cost
	for range *roundsFlag {
		n := t.about(100_000)
		for i, q := range queues {
			keyed(t, q.ours, n)
			q.fill(n)
			rounds[i] = append(rounds[i], t.timePartialDrain(q, n))
		}
	}
	t.noteCost("other keys alone", typical(rounds[0]))
	t.noteCost("other keys behind the long one", typical(rounds[1]))
	t.expect("their speed behind the long key", 100*speedup(rounds[1], rounds[0]), "%", atLeast(80))
}
