package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

const (
	queueName = "email"
	shards    = 6

	// shortLease is for tests that wait for a lease to expire. The rest use steadyLease, which a busy machine
	// will not let lapse by accident.
	shortLease  = 2 * time.Second
	steadyLease = 6 * time.Second

	// failAfter is how long servers take to give up on a peer, in tests where one fails.
	failAfter = 2 * time.Second
	// deadline is what producers allow each enqueue.
	deadline = 30 * time.Second
)

// rig is one test's servers, queue and ledger.
type rig struct {
	*testing.T
	*ledger

	ctx     context.Context
	servers *harness.Servers
	rdb     redis.UniversalClient
	q       *fairshard.Queue
	// tenants[i] lives on shard i.
	tenants []string

	consumers atomic.Int64
	log       journal
}

// newRig starts servers for a test that runs beside others.
func newRig(t *testing.T, opts harness.Options) *rig {
	t.Parallel()
	return newLoneRig(t, opts)
}

// newLoneRig starts servers for a test that has the machine to itself.
func newLoneRig(t *testing.T, opts harness.Options) *rig {
	r := &rig{T: t, ledger: newLedger(), ctx: t.Context(), servers: harness.New(t, opts)}
	t.Cleanup(func() {
		if t.Log(r.tally()); t.Failed() {
			t.Logf("the consumers' log ends:\n%s", r.log.tail())
		}
	})
	r.rdb = r.servers.Client(t)
	r.q = r.open(r.rdb)
	r.tenants = make([]string, shards)
	for shard := range r.tenants {
		r.tenants[shard] = r.tenantOn(shard, "tenant")
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	harness.Must(r, err)
}

func (r *rig) eventually(check func() error) {
	r.Helper()
	harness.Eventually(r, harness.Patience, check)
}

func (r *rig) open(rdb redis.UniversalClient) *fairshard.Queue {
	r.Helper()
	q, err := fairshard.Open(r.ctx, rdb, queueName, fairshard.Options{Shards: shards})
	r.must(err)
	r.Cleanup(func() { q.Close() })
	return q
}

// openThrough opens the queue on a client whose connections pass through a proxy with the given judge.
func (r *rig) openThrough(judge func(harness.Exchange) harness.Verdict) *fairshard.Queue {
	r.Helper()
	proxy := &harness.Proxy{Judge: judge}
	r.Cleanup(proxy.Close)
	opts := r.servers.ClientOptions()
	opts.Dialer = proxy.Dial
	return r.open(harness.Connect(r, opts))
}

// tenantOn finds a tenant that lives on the shard.
func (r *rig) tenantOn(shard int, prefix string) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint(prefix, i); r.q.Store().Home(name).Index() == shard {
			return name
		}
	}
}

func shardKey(shard int, name string) string {
	return fmt.Sprintf("jobs:{%s:%d}:%s", queueName, shard, name)
}

func (r *rig) primaryOf(shard int) *harness.Node {
	r.Helper()
	primary, err := r.servers.PrimaryOf(r.ctx, shardKey(shard, "ready"))
	r.must(err)
	return primary
}

func (r *rig) replicaOf(primary *harness.Node) *harness.Node {
	r.Helper()
	replicas, err := r.servers.ReplicasOf(r.ctx, primary)
	r.must(err)
	return replicas[0]
}

func (r *rig) halfMigrate(shard int) *harness.Migration {
	r.Helper()
	m, err := r.servers.HalfMigrate(r.ctx, shardKey(shard, "ready"))
	r.must(err)
	return m
}

// job numbers a task, and returns it with its job.
func (r *rig) job(t task) (int, fairshard.Job) {
	t.N = r.issue()
	payload, err := json.Marshal(t)
	if err != nil {
		panic(err)
	}
	return t.N, fairshard.Job{Tenant: t.Tenant, Key: t.Key, Batch: t.Batch, Payload: payload}
}

// send enqueues job n, and notes the answer in the ledger.
func (r *rig) send(q *fairshard.Queue, n int, job fairshard.Job) (fairshard.Receipt, error) {
	ctx, cancel := context.WithTimeout(r.ctx, deadline)
	defer cancel()
	began := time.Now()
	receipt, err := q.Enqueue(ctx, job)
	r.enqueued(n, began, err)
	return receipt, err
}

// enqueue adds a task that must be accepted, and returns its number.
func (r *rig) enqueue(t task) int {
	r.Helper()
	n, job := r.job(t)
	_, err := r.send(r.q, n, job)
	r.must(err)
	return n
}

// sendMany enqueues copies of a task in one batch, and notes the answers in the ledger.
func (r *rig) sendMany(q *fairshard.Queue, count int, t task) error {
	numbers, jobs := make([]int, count), make([]fairshard.Job, count)
	for i := range jobs {
		numbers[i], jobs[i] = r.job(t)
	}
	ctx, cancel := context.WithTimeout(r.ctx, deadline)
	defer cancel()
	began := time.Now()
	receipts, err := q.EnqueueBatch(ctx, jobs)
	for i, receipt := range receipts {
		r.enqueued(numbers[i], began, receipt.Err)
	}
	return err
}

// enqueueMany adds copies of a task that must be accepted.
func (r *rig) enqueueMany(count int, t task) {
	r.Helper()
	r.must(r.sendMany(r.q, count, t))
}

// repeat calls step(0), step(1) and so on in the background, with a pause between, until stop is called. Stop
// lets the step in progress finish.
func (r *rig) repeat(pause time.Duration, step func(i int)) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			step(i)
			time.Sleep(pause)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// flow enqueues until stop is called: a short job every 25 ms for each shard's tenant, of which some fail once, and
// bursts of instant jobs, which consumers claim many to an entry.
func (r *rig) flow(q *fairshard.Queue) (stop func()) {
	quick := r.tenantOn(0, "quick")
	stops := []func(){r.repeat(250*time.Millisecond, func(int) { _ = r.sendMany(q, 40, task{Tenant: quick}) })}
	for _, tenant := range r.tenants {
		stops = append(stops, r.repeat(25*time.Millisecond, func(i int) {
			n, job := r.job(task{Tenant: tenant, Work: 10 * time.Millisecond, Failures: i % 8 / 7})
			_, _ = r.send(q, n, job) // the ledger has the error
		}))
	}
	return all(stops...)
}

// push has another program add jobs with LPUSH until stop is called. No replica confirms them.
func (r *rig) push() (stop func()) {
	return r.repeat(20*time.Millisecond, func(i int) {
		n, job := r.job(task{})
		r.enqueued(n, time.Now(), r.rdb.LPush(r.ctx, shardKey(i%shards, "ready"), job.Payload).Err())
	})
}

// all returns a function that calls the given ones at once, and waits for them.
func all(steps ...func()) func() {
	return func() {
		var running sync.WaitGroup
		for _, step := range steps {
			running.Go(step)
		}
		running.Wait()
	}
}
