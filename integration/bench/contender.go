package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

const (
	payloadBytes = 100
	usualTenants = 60
	// drainWorkers is fairshard's Concurrency where handlers do nothing.
	drainWorkers = 256
	// producers is how many goroutines enqueue one job at a time.
	producers = 256
	// batchJobs, batchBytes and batchProducers shape fairshard's batch enqueues.
	batchJobs      = 10_000
	batchBytes     = 16 << 20
	batchProducers = 4
)

// contender is a queue that can be raced against others. It lasts as long as the scope that made it.
type contender interface {
	// enqueue stores the i-th job alone.
	enqueue(i int) error
	// fill stores n jobs in the fastest way that it has.
	fill(n int)
	// consume calls handle for each job until stop is called.
	consume(handle func()) (stop func())
	// unfinished counts the jobs that are not yet acknowledged.
	unfinished() int64
}

// payload returns random bytes.
func (t *trial) payload(size int) []byte {
	bytes := make([]byte, size)
	for i := range bytes {
		bytes[i] = byte(t.rand.Uint32())
	}
	return bytes
}

// inChunks has some goroutines work through the numbers below n, a chunk at a time.
func (t *trial) inChunks(n, chunk, goroutines int, do func(from, to int) error) {
	var next atomic.Int64
	t.parallel(goroutines, func(int) {
		for t.ctx.Err() == nil {
			from := int(next.Add(int64(chunk))) - chunk
			if from >= n {
				return
			}
			if err := do(from, min(from+chunk, n)); err != nil {
				t.fail(err)
			}
		}
	})
	t.check(nil)
}

func (t *trial) enqueueSingly(c contender, n int) {
	t.inChunks(n, 1, producers, func(i, _ int) error { return c.enqueue(i) })
}

func (t *trial) timeSingles(c contender, n int) cost {
	m := t.startMeter()
	t.enqueueSingly(c, n)
	return m.stop(n)
}

func (t *trial) timeFill(c contender, n int) cost {
	m := t.startMeter()
	c.fill(n)
	return m.stop(n)
}

// timeDrain runs a no-op handler on a backlog of n jobs, and times it from when a twentieth have been handled until
// the last is acknowledged.
func (t *trial) timeDrain(c contender, n int) cost {
	return t.timeHandling(c, n, func() bool { return c.unfinished() == 0 })
}

// timePartialDrain is timeDrain for the first n jobs of a longer backlog.
func (t *trial) timePartialDrain(c contender, n int) cost {
	return t.timeHandling(c, n, func() bool { return true })
}

func (t *trial) timeHandling(c contender, n int, settled func() bool) cost {
	var handled atomic.Int64
	m := t.startMeter() // Read before the load starts, since a busy server is slow to answer.
	defer c.consume(func() { handled.Add(1) })()
	t.await("the first jobs", func() bool { return handled.Load() >= int64(n/20) })
	warm, warmUp := handled.Load(), m.lap()
	t.await("the backlog to drain", func() bool { return handled.Load() >= int64(n) && settled() })
	whole := m.stop(int(handled.Load()))
	// The counters cover every job, so the time after the warm-up is scaled to as many.
	if steady := whole.jobs - int(warm); steady > n/2 {
		whole.elapsed = (whole.elapsed - warmUp) * time.Duration(whole.jobs) / time.Duration(steady)
	}
	return whole
}

// race is the rounds of one contender's enqueue and drain.
type race struct{ fill, drain, both []cost }

func (r *race) add(fill, drain cost) {
	r.fill, r.drain, r.both = append(r.fill, fill), append(r.drain, drain), append(r.both, fill.then(drain))
}

// run fills c with n jobs and drains it.
func (r *race) run(t *trial, c contender, n int) { r.add(t.timeFill(c, n), t.timeDrain(c, n)) }

// ours is fairshard as a contender. Its jobs go to its tenants in turn.
type ours struct {
	t       *trial
	queue   *fairshard.Queue
	tenants []string
	payload []byte
	workers int
	// shape, if set, changes the i-th job before it is enqueued.
	shape func(i int, job *fairshard.Job)
}

// newOurs opens a new queue with default options, for the usual tenants and payload.
func newOurs(t *trial) *ours {
	return &ours{
		t: t, queue: t.open(t.client(), t.name("queue"), fairshard.Options{}),
		tenants: t.names("org", usualTenants), payload: t.payload(payloadBytes), workers: drainWorkers,
	}
}

// reopened returns a copy whose queue is opened by the same name on the trial's present servers.
func (o *ours) reopened(options fairshard.Options) *ours {
	again := *o
	again.queue = o.t.open(o.t.client(), o.queue.Name(), options)
	return &again
}

func (o *ours) job(i int) fairshard.Job {
	return fairshard.Job{Tenant: o.tenants[i%len(o.tenants)], Payload: o.payload}
}

func (o *ours) enqueue(i int) error {
	_, err := o.queue.Enqueue(o.t.ctx, o.job(i))
	return err
}

func (o *ours) fill(n int) {
	chunk := min(batchJobs, batchBytes/len(o.payload))
	buffers := make(chan []fairshard.Job, batchProducers)
	for range batchProducers {
		buffers <- make([]fairshard.Job, chunk)
	}
	o.t.inChunks(n, chunk, batchProducers, func(from, to int) error {
		jobs := (<-buffers)[:to-from]
		defer func() { buffers <- jobs }()
		for i := range jobs {
			if jobs[i] = o.job(from + i); o.shape != nil {
				o.shape(from+i, &jobs[i])
			}
		}
		_, err := o.queue.EnqueueBatch(o.t.ctx, jobs)
		return err
	})
}

func (o *ours) consume(handle func()) func() {
	return o.t.consume(o.queue, o.workers, func(context.Context, *consumer.Job) error {
		handle()
		return nil
	})
}

func (o *ours) unfinished() int64 {
	stats, err := o.queue.Stats(o.t.ctx)
	o.t.check(err)
	return stats.Waiting + stats.Running + stats.Scheduled + stats.Dead
}
