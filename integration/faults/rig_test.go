package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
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
	return t.N, fairshard.Job{Tenant: t.Tenant, Key: t.Key, Payload: payload}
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

// enqueueMany adds copies of a task in one batch, which must be accepted.
func (r *rig) enqueueMany(count int, t task) {
	r.Helper()
	numbers, jobs := make([]int, count), make([]fairshard.Job, count)
	for i := range jobs {
		numbers[i], jobs[i] = r.job(t)
	}
	began := time.Now()
	_, err := r.q.EnqueueBatch(r.ctx, jobs)
	r.must(err)
	for _, n := range numbers {
		r.enqueued(n, began, nil)
	}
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

// flow has one producer for each shard enqueue a short job every 25 ms, until stop is called.
func (r *rig) flow(q *fairshard.Queue) (stop func()) {
	return r.flowOf(q, func(shard, _ int) task { return task{Tenant: r.tenants[shard], Work: 10 * time.Millisecond} })
}

func (r *rig) flowOf(q *fairshard.Queue, next func(shard, i int) task) (stop func()) {
	var stops []func()
	for shard := range shards {
		stops = append(stops, r.repeat(25*time.Millisecond, func(i int) {
			n, job := r.job(next(shard, i))
			_, _ = r.send(q, n, job) // the ledger has the error
		}))
	}
	return func() {
		var stopping sync.WaitGroup
		for _, stop := range stops {
			stopping.Go(stop)
		}
		stopping.Wait()
	}
}

func (w worker) withDefaults() worker {
	w.Concurrency, w.Lease = cmp.Or(w.Concurrency, 8), cmp.Or(w.Lease, steadyLease)
	return w
}

// consume runs a consumer in this process until stop is called. Stop returns when Run has.
func (r *rig) consume(q *fairshard.Queue, w worker) (stop func()) {
	id := int(r.consumers.Add(1))
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		log := slog.New(slog.NewTextHandler(&r.log, nil)).With("consumer", id)
		if err := w.withDefaults().run(ctx, q, log, func(e event) { r.record(id, e) }); err != nil {
			r.Errorf("consumer %d: %v", id, err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// child is a consumer in a process of its own.
type child struct {
	*harness.Child

	id  int
	rig *rig
}

// spawn starts a consumer process, and waits until it has opened the queue.
func (r *rig) spawn(w worker) *child {
	r.Helper()
	c := &child{id: int(r.consumers.Add(1)), rig: r}
	opts := r.servers.ClientOptions()
	config := workerProcess{Worker: w.withDefaults(), Addrs: opts.Addrs, Cluster: opts.IsClusterMode, MasterName: opts.MasterName}
	ready := make(chan struct{})
	var err error
	c.Child, err = workerRole.Start(config, func(line string) {
		var e event
		switch {
		case line == readyLine:
			close(ready)
		case json.Unmarshal([]byte(line), &e) == nil:
			r.record(c.id, e)
		default:
			fmt.Fprintf(&r.log, "%s consumer=%d\n", line, c.id)
		}
	})
	r.must(err)
	r.Cleanup(func() { c.kill() })
	select {
	case <-ready:
	case <-c.Done():
		r.Fatalf("consumer %d did not start: %v", c.id, c.Wait())
	}
	return c
}

// kill sends SIGKILL, and returns when it was sent. The child must not have crashed by itself, as it does on a race.
func (c *child) kill() time.Time {
	at := time.Now()
	err := c.Kill()
	if exit := c.Wait(); err != nil || exit != nil && exit.Error() != "signal: killed" {
		c.rig.Errorf("consumer %d: %v", c.id, errors.Join(err, exit))
	}
	c.rig.died(c.id, at)
	return at
}

// awaitRuns waits for at least count runs that match, and returns them in order of their start.
func (r *rig) awaitRuns(count int, what string, match func(run) bool) (found []run) {
	r.Helper()
	r.eventually(func() error {
		if found = r.where(match); len(found) < count {
			return fmt.Errorf("saw %d of %d %s", len(found), count, what)
		}
		return nil
	})
	return found
}

// awaitBusy waits until the child is running count jobs.
func (c *child) awaitBusy(count int) []run {
	c.rig.Helper()
	return c.rig.awaitRuns(count, "jobs running in the child", func(r run) bool { return r.consumer == c.id && r.outcome == running })
}

// awaitWork waits until the tenant starts a job that was enqueued after since, and returns how long after that was.
func (r *rig) awaitWork(tenant string, since time.Time) time.Duration {
	r.Helper()
	return r.awaitRuns(1, "new jobs of "+tenant, func(run run) bool {
		return run.task.Tenant == tenant && r.accepted[run.task.N].After(since)
	})[0].start.Sub(since)
}

// awaitFlow waits until every shard has taken and started a new job.
func (r *rig) awaitFlow() {
	r.Helper()
	now := time.Now()
	for _, tenant := range r.tenants {
		r.awaitWork(tenant, now)
	}
}

// awaitStats waits until the queue holds just so many jobs.
func (r *rig) awaitStats(waiting, running, dead int64) {
	r.Helper()
	r.eventually(func() error {
		s, err := r.q.Stats(r.ctx)
		if err == nil && (s.Waiting != waiting || s.Running != running || s.Scheduled != 0 || s.Dead != dead) {
			return fmt.Errorf("the queue has %+v; want %d waiting, %d running and %d dead", s, waiting, running, dead)
		}
		return err
	})
}

// expectNoneLost waits for the queue to drain, and checks that every accepted job succeeded and no refused one ran.
func (r *rig) expectNoneLost() tally {
	r.Helper()
	r.awaitStats(0, 0, 0)
	var t tally
	harness.Eventually(r, 5*time.Second, func() error { // a child's last reports may be on their way
		if t = r.tally(); len(t.missing) > 0 {
			return fmt.Errorf("the queue is empty, and %d accepted jobs are lost, among them %v", len(t.missing), some(t.missing))
		}
		return nil
	})
	if t.accepted == 0 {
		r.Error("no job was accepted")
	}
	if len(t.phantoms) > 0 {
		r.Errorf("jobs %v ran after being refused, the first with: %v", some(t.phantoms), r.errs[t.phantoms[0]])
	}
	return t
}

// expectUnnoticed is expectNoneLost, and also checks that no job was repeated and no enqueue failed.
func (r *rig) expectUnnoticed() {
	r.Helper()
	t := r.expectNoneLost()
	r.expectRepeats(t, 0)
	if len(t.errs) > 0 {
		r.Errorf("%d enqueues failed: %v", len(t.errs), errors.Join(some(t.errs)...))
	}
}

func (r *rig) expectRepeats(t tally, most int) {
	r.Helper()
	if len(t.repeated) > most {
		r.Errorf("%d jobs were repeated, want at most %d; the first: %+v", len(t.repeated), most, r.runsOf(t.repeated[0]))
	}
}

func (r *rig) expectWithin(what string, took, limit time.Duration) {
	r.Helper()
	r.Logf("%s took %v", what, took.Round(time.Millisecond))
	if took > limit {
		r.Errorf("%s took longer than %v", what, limit)
	}
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func outcomeUnknown(err error) bool { return errors.Is(err, fairshard.ErrUnknown) }

// journal collects consumers' logs.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) tail() string {
	text := j.String()
	return text[max(0, len(text)-3000):]
}
