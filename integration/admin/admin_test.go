package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// rig is a queue of six shards on a cluster of its own.
type rig struct {
	*admin.Queue
	t       *testing.T
	ctx     context.Context
	servers *harness.Servers
	admin   *admin.Admin
}

func newRig(t *testing.T, options harness.Options) *rig {
	t.Parallel()
	r := &rig{t: t, ctx: t.Context(), servers: harness.New(t, options)}
	r.admin = must(admin.New(r.servers.Client(t), admin.Options{Timeout: harness.Patience, ShardTimeout: harness.Patience}))
	t.Cleanup(func() { r.admin.Close() })
	r.Queue = must(r.admin.Create(r.ctx, "email", 6))
	return r
}

// must panics, since a call with two results cannot also be given the test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("%s: got %.500s, want %.500s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) enqueue(n int, shape func(i int) fairshard.Job) (ids []string) {
	jobs := make([]fairshard.Job, n)
	for i := range jobs {
		jobs[i] = shape(i)
	}
	for _, receipt := range must(r.EnqueueBatch(r.ctx, jobs)) {
		ids = append(ids, receipt.ID)
	}
	return ids
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	harness.Eventually(r.t, harness.Patience, func() error {
		if !done() {
			return errors.New("waiting for " + what)
		}
		return nil
	})
}

func (r *rig) stats() fairshard.Stats { return must(r.Stats(r.ctx)) }

func (r *rig) consume(q *fairshard.Queue, handle consumer.Handler) (stop func()) {
	group := must(consumer.New(q, handle, consumer.Options{
		Concurrency: 16, Lease: 6 * time.Second, ShutdownGrace: time.Second, Logger: slog.New(slog.DiscardHandler),
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := group.Run(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) listed(f admin.Filter) (ids []string) {
	for page := (admin.Page{Limit: 1000}); ; {
		listing := must(r.List(r.ctx, f, page))
		for _, job := range listing.Jobs {
			ids = append(ids, job.ID)
		}
		if page.Cursor = listing.Next; page.Cursor == "" {
			return ids
		}
	}
}

func (r *rig) keys(pattern string) (keys []string) {
	for _, node := range r.servers.Nodes() {
		keys = slices.AppendSeq(keys, node.Client.Scan(r.ctx, 0, pattern, 1000).Iterator().Vals(r.ctx))
	}
	return keys
}

func sorted(ids ...[]string) []string { return slices.Sorted(slices.Values(slices.Concat(ids...))) }

// Each of the sets here is too large for one call: many segments, census pages, lines and jobs due at one instant.
func TestLargeSetsAreWalkedWholeAndInOrder(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.Queue = must(r.admin.Create(r.ctx, "large", 2))
	due := time.Now().Add(time.Hour)
	deep := r.enqueue(18_000, func(i int) fairshard.Job { return fairshard.Job{Tenant: "deep", Payload: []byte(strconv.Itoa(i))} })
	wide := r.enqueue(6000, func(i int) fairshard.Job { return fairshard.Job{Tenant: fmt.Sprint("t", i), Kind: "wide"} })
	line := r.enqueue(4500, func(int) fairshard.Job { return fairshard.Job{Tenant: "line", Key: "k"} })
	pairs := r.enqueue(3000, func(i int) fairshard.Job { return fairshard.Job{Tenant: "pairs", Key: strconv.Itoa(i % 1500)} })
	tied := r.enqueue(6000, func(i int) fairshard.Job { return fairshard.Job{Tenant: fmt.Sprint("t", i%7), RunAt: due} })

	r.equal("one tenant, in order", r.listed(admin.Filter{Tenant: new("deep")}), deep)
	r.equal("one key, in order", r.listed(admin.Filter{Tenant: new("line"), Key: "k"}), line)
	r.equal("everything", sorted(r.listed(admin.Filter{})), sorted(deep, wide, line, pairs, tied))
	top := must(r.Tenants(r.ctx, admin.ByBacklog, 3))
	r.equal("top", []any{top.Total, top.Top[0].Tenant, top.Top[1].Backlog, top.Top[2].Blocked}, "[6003 deep 4500 1500]")

	var file bytes.Buffer
	must(r.Export(r.ctx, admin.Filter{}, &file, admin.Run{}))
	before := r.stats()
	r.equal("deleted by kind", must(r.Delete(r.ctx, admin.Filter{Kind: "wide"}, admin.Run{})).Changed, len(wide))
	r.equal("deleted", must(r.Delete(r.ctx, admin.Filter{}, admin.Run{})).Changed, len(deep)+len(line)+len(pairs)+len(tied))
	r.equal("left", r.stats(), fairshard.Stats{})

	must(jobfile.Enqueue(r.ctx, r.Queue.Queue, &file, jobfile.Options{}))
	r.equal("restored", r.stats(), before)
	for i, job := range must(r.List(r.ctx, admin.Filter{Tenant: new("deep")}, admin.Page{Limit: 1000, Payloads: true})).Jobs {
		r.equal("restored order", string(job.Payload), i)
	}
}

func TestRedriveTakesEachDeadLetterOnceWhileTheyDieAgain(t *testing.T) {
	const jobs = 3000
	r := newRig(t, harness.Options{})
	r.enqueue(jobs, func(i int) fairshard.Job { return fairshard.Job{Tenant: fmt.Sprint("t", i%3)} })
	r.consume(r.Queue.Queue, func(_ context.Context, job *consumer.Job) error {
		return consumer.DeadLetter(fmt.Errorf("job %s is bad", job.ID))
	})
	r.await("dead letters", func() bool { return r.stats().Dead == jobs })
	groups := must(r.ErrorGroups(r.ctx, admin.Filter{}, -1)).Groups
	r.equal("groups", []any{len(groups), groups[0].Count, groups[0].Tenants}, []any{1, jobs, 3})
	r.equal("redriven", must(r.Redrive(r.ctx, admin.Filter{ErrorGroup: groups[0].Pattern}, admin.Run{})).Changed, jobs)
	r.await("dead letters again", func() bool { return r.stats().Dead == jobs })
	r.equal("burials", must(r.Overview(r.ctx)).Buried, 2*jobs)
}

func TestRunningRetriesNowSpendsOneAttemptOfEach(t *testing.T) {
	const jobs = 3000
	r := newRig(t, harness.Options{Topology: harness.Single})
	r.enqueue(jobs, func(int) fairshard.Job { return fairshard.Job{Tenant: "acme", Delay: time.Hour} })
	r.consume(r.Queue.Queue, func(context.Context, *consumer.Job) error { return consumer.Retry(2*time.Hour, errors.New("busy")) })
	r.equal("made due", must(r.Redrive(r.ctx, admin.Filter{State: admin.Scheduled}, admin.Run{})).Changed, jobs)
	r.await("the retries", func() bool { return r.stats().Scheduled == jobs })
	r.equal("failures", must(r.Overview(r.ctx)).Failed, jobs)
}

func TestDeletionsLeaveNothingWhileConsumersRun(t *testing.T) {
	r := newRig(t, harness.Options{})
	own := must(fairshard.Open(r.ctx, r.servers.Client(t), "email", fairshard.Options{}))
	t.Cleanup(func() { own.Close() })
	harness.Must(t, r.SetPolicy(r.ctx, "leaver", tenant.Policy{Spread: true}))
	names := []string{"leaver", "stayer"}
	var hanging atomic.Int64
	r.enqueue(4, func(i int) fairshard.Job {
		return fairshard.Job{Tenant: names[i%2], Kind: "hang", KeepResult: time.Hour}
	})
	stop := r.consume(own, func(ctx context.Context, job *consumer.Job) error {
		switch job.Kind {
		case "hang":
			hanging.Add(1)
			defer hanging.Add(-1)
			<-ctx.Done()
			return errors.New("too late")
		case "pass":
			return nil
		}
		time.Sleep(5 * time.Millisecond)
		return consumer.Snooze(20 * time.Millisecond)
	})
	r.await("hanging jobs", func() bool { return hanging.Load() == 4 })
	r.enqueue(1200, func(i int) fairshard.Job {
		job := fairshard.Job{Tenant: names[i%2], Kind: []string{"pass", "loop", "loop"}[i%3], KeepResult: time.Hour}
		if i%5 == 0 {
			job.ID, job.DedupeFor, job.Key = strconv.Itoa(i), time.Hour, strconv.Itoa(i%50)
		}
		return job
	})
	r.await("results", func() bool { return must(r.Overview(r.ctx)).Succeeded > 50 })

	must(r.DeleteTenant(r.ctx, "leaver", admin.Run{}))
	r.await("the tenant's handlers to be cancelled", func() bool { return hanging.Load() <= 2 })
	r.equal("its jobs", must(r.Count(r.ctx, admin.Filter{Tenant: &names[0]})), 0)
	r.equal("the other's looping jobs", must(r.Count(r.ctx, admin.Filter{Tenant: &names[1]})) >= 400, true)
	r.await("its keys to be gone", func() bool { return len(r.keys("*leaver*")) == 0 })
	rdb := r.servers.Client(t)
	for _, key := range r.keys("*:result:*") {
		r.equal("the tenant of "+key, strings.Contains(rdb.Get(r.ctx, key).Val(), "stayer"), true)
	}

	must(r.admin.DeleteQueue(r.ctx, "email", admin.Run{}))
	r.await("all handlers to be cancelled", func() bool { return hanging.Load() == 0 })
	stop()
	r.equal("keys", r.keys("*"), "[]")
}

func faults(findings []admin.Finding) (found []string) {
	for _, f := range findings {
		if f.Severity != admin.OK {
			found = append(found, f.Check+" "+string(f.Severity))
		}
	}
	return slices.Compact(found)
}

func TestDoctorAndSummariesOnADamagedCluster(t *testing.T) {
	r := newRig(t, harness.Options{FailAfter: time.Hour, Config: []string{"user narrow on >secret ~jobs:* +@all -zpopmin"}})
	r.enqueue(60, func(int) fairshard.Job { return fairshard.Job{} })
	r.equal("at first", faults(must(r.admin.Doctor(r.ctx))), "[persistence warning replicas warning consumers problem]")

	options := r.servers.ClientOptions()
	options.Username, options.Password = "narrow", "secret"
	narrow := must(admin.New(harness.Connect(t, options), admin.Options{Timeout: harness.Patience, ShardTimeout: 3 * time.Second}))
	t.Cleanup(func() { narrow.Close() })
	q := must(narrow.Queue(r.ctx, "email"))
	shards := must(q.Overview(r.ctx)).Shards
	harness.Must(t, r.servers.Nodes()[0].Client.Do(r.ctx, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Err())
	migration := must(r.servers.HalfMigrate(r.ctx, shards[2].Keys))

	findings := must(narrow.Doctor(r.ctx, "email"))
	r.equal("damaged", faults(findings), "[reachable problem eviction problem persistence warning replicas warning acl problem slots problem consumers problem]")
	r.equal("the remedy", slices.ContainsFunc(findings, func(f admin.Finding) bool { return strings.Contains(f.Remedy, " +zpopmin with") }), true)
	harness.Must(t, migration.Finish(r.ctx))

	// The node to kill has shards, but not all of them.
	shards = must(r.Overview(r.ctx)).Shards
	harness.Must(t, must(r.servers.PrimaryOf(r.ctx, shards[0].Keys)).Kill())
	var lost []int
	for _, s := range shards {
		if s.Node == shards[0].Node {
			lost = append(lost, s.Shard)
		}
	}
	left := 60 - 10*len(lost)
	var reads sync.WaitGroup
	reads.Go(func() {
		o, err := q.Overview(r.ctx)
		r.equal("overview", []any{o.Missing, o.Waiting, err}, []any{lost, left, nil})
	})
	reads.Go(func() {
		top, err := q.Tenants(r.ctx, admin.ByWait, 0)
		r.equal("tenants", []any{top.Missing, len(top.Top), err}, []any{lost, 1, nil})
	})
	reads.Go(func() {
		listing, err := q.List(r.ctx, admin.Filter{}, admin.Page{Limit: 1})
		r.equal("listing", []any{listing.Missing, len(listing.Jobs), err}, []any{lost, 1, nil})
	})
	reads.Go(func() {
		detail, err := q.Tenant(r.ctx, "")
		r.equal("tenant", []any{detail.Missing, detail.Waiting, err}, []any{lost, left, nil})
	})
	reads.Wait()
}
