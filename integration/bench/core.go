package main

import (
	"time"
)

// entrant is a contender, with a backlog that takes it about a second to drain.
type entrant struct {
	name    string
	backlog int
	make    func(*trial) contender
}

// The entrants, by index.
const (
	byOurs = iota
	byAsynq
	byList
	byStreams
)

var entrants = [...]entrant{
	byOurs:    {"fairshard", 600_000, func(t *trial) contender { return newOurs(t) }},
	byAsynq:   {"asynq", 60_000, func(t *trial) contender { return newAsynq(t, bestAsynq, payloadBytes) }},
	byList:    {"BLMOVE+LREM loop", 60_000, func(t *trial) contender { return newList(t) }},
	byStreams: {"batched Streams", 600_000, func(t *trial) contender { return newStreams(t) }},
}

func init() {
	register("core/throughput", `Three primaries, 100-byte jobs, 60 tenants. Each queue is filled in its fastest way, then
		drained by a no-op handler; the drain is timed from a twentieth of the way in until the last acknowledgement.
		fairshard has batches of 10,000 from 4 goroutines, and one group of 256 workers. asynq has go-redis's AutoPipeline
		client, and 96 servers of 8 workers on a queue for each primary. The loop is 96 goroutines on 12 lists, with a
		plain client. Streams are 6, with pipelined XADD, then XREADGROUP, XACK and XDEL, all 1,000 at a time. Medians of
		interleaved rounds.`, throughput)
	register("core/enqueue", `256 goroutines each enqueue one job at a time. The peers have the AutoPipeline client. Medians
		of interleaved rounds.`, singleEnqueue)
	register("core/memory", `The growth of used_memory over all primaries, connection buffers included, divided by the
		100-byte jobs that wait.`, memoryAJob)
	register("core/pickup", `One job at a time, 1 to 3 ms apart, on idle consumers: from the call to enqueue until the handler
		starts. asynq has a server for each queue, polling every millisecond instead of its default second.`, pickup)
	register("core/asynq-setups", `One drain under each of several ways to run asynq, as a check that the one used for
		comparison is about its best.`, asynqSetups)
}

func throughput(t *trial) {
	var races [len(entrants)]race
	t.rounds(len(entrants), func(i int) { races[i].run(t, entrants[i].make(t), t.about(entrants[i].backlog)) })
	for i, e := range entrants {
		t.noteCost("drain, "+e.name, typical(races[i].drain))
	}
	t.noteCost("batch enqueue, fairshard", typical(races[byOurs].fill))
	t.note("batch enqueue, batched Streams", typical(races[byStreams].fill).rate(), "jobs/s")
	for i, e := range entrants {
		t.note("enqueue plus drain, "+e.name, typical(races[i].both).rate(), "jobs/s")
	}
	overAsynq, overStreams := speedup(races[byOurs].drain, races[byAsynq].drain), speedup(races[byOurs].both, races[byStreams].both)
	t.expect("drain over asynq's", overAsynq, "×", atLeast(10))
	t.expect("drain over the loop's", speedup(races[byOurs].drain, races[byList].drain), "×", atLeast(8))
	t.expect("enqueue plus drain over Streams'", overStreams, "×", atLeast(0.7))
	t.expect("drain over asynq's", overAsynq, "×", aimFor(15))
	t.expect("enqueue plus drain over Streams'", overStreams, "×", aimFor(1))
}

func singleEnqueue(t *trial) {
	var rounds [len(entrants)][]cost
	t.rounds(len(entrants), func(i int) { rounds[i] = append(rounds[i], t.timeSingles(entrants[i].make(t), t.about(120_000))) })
	for i, e := range entrants {
		t.noteCost("single enqueue, "+e.name, typical(rounds[i]))
	}
	t.expect("single enqueue over asynq's", speedup(rounds[byOurs], rounds[byAsynq]), "×", atLeast(2))
}

// bytesAJob fills c with n jobs, and returns what each added to the servers' memory.
func (t *trial) bytesAJob(c contender, n int) float64 {
	before := t.memory()
	c.fill(n)
	return (t.memory() - before) / float64(n)
}

func memoryAJob(t *trial) {
	for i, e := range entrants {
		t.scope(func() {
			name, bytes := "a waiting job, "+e.name, t.bytesAJob(e.make(t), t.about(max(e.backlog, 200_000)))
			if i == byOurs {
				t.expect(name, bytes, "bytes", atMost(280))
			} else {
				t.note(name, bytes, "bytes")
			}
		})
	}
}

// timePickups sends n jobs, each a gap after the last was handled, and returns their waits. The handler sends the
// time to started. A tenth more are sent first, as a warm-up.
func (t *trial) timePickups(n int, gap time.Duration, enqueue func(i int) error, started <-chan time.Time) (waits []time.Duration) {
	for range n + n/10 {
		t.sleep(t.between(gap/2, 3*gap/2))
		i, sent := t.rand.IntN(1<<20), time.Now()
		t.check(enqueue(i))
		select {
		case at := <-started:
			waits = append(waits, at.Sub(sent))
		case <-t.ctx.Done():
			t.check(nil)
		}
	}
	return waits[n/10:]
}

func pickup(t *trial) {
	for i, e := range entrants {
		t.scope(func() {
			c, samples := e.make(t), 300
			switch c := c.(type) {
			case *ours:
				samples = 1000
			case *asynqPeer:
				c.servers, c.poll = len(c.queues), time.Millisecond
			}
			started := make(chan time.Time, 2*samples)
			c.consume(func() { started <- time.Now() })
			t.sleep(300 * time.Millisecond)
			waits := t.timePickups(samples, 2*time.Millisecond, c.enqueue, started)
			p50, p99 := millis(percentile(waits, 50)), millis(percentile(waits, 99))
			if i == byOurs {
				t.expect("p50, "+e.name, p50, "ms", atMost(0.5))
				t.expect("p99, "+e.name, p99, "ms", atMost(2))
			} else {
				t.note("p50, "+e.name, p50, "ms")
				t.note("p99, "+e.name, p99, "ms")
			}
		})
	}
}

func asynqSetups(t *trial) {
	for _, setup := range []asynqSetup{{3, 64, false}, {24, 8, true}, bestAsynq, {192, 4, true}} {
		t.scope(func() {
			var r race
			r.run(t, newAsynq(t, setup, payloadBytes), t.about(entrants[byAsynq].backlog))
			t.note(setup.String(), r.drain[0].rate(), "jobs/s")
		})
	}
}
