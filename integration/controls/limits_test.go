package controls

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// hourly is a rate at which no token comes back during a test.
const hourly = 1.0 / 3600

func TestChangeOfCapTakesEffectOnARunningFleet(t *testing.T) {
	t.Parallel()
	q, g := newQueue(t), make(gate)
	q.fill("acme", 20)
	q.set("acme", tenant.Policy{MaxConcurrency: 2})
	q.consume(g.handle)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 18, Running: 2})

	q.set("acme", tenant.Policy{MaxConcurrency: 5})
	q.settlesAt(promised, fairshard.Stats{Waiting: 15, Running: 5})
	q.set("acme", tenant.Policy{MaxConcurrency: 1})
	g.pass(4)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 15, Running: 1})
	q.must(q.DeletePolicy(q.ctx, "acme"))
	q.await(promised, fairshard.Stats{Running: 16})
}

func TestNoEndingLeaksAPermit(t *testing.T) {
	t.Parallel()
	q, started := newQueue(t), make(chan string, 1)
	q.set("acme", tenant.Policy{MaxConcurrency: 1})
	q.consume(func(ctx context.Context, job *consumer.Job) error {
		switch cause := errors.New("no"); job.Kind {
		case "retry":
			return consumer.Retry(time.Hour, cause)
		case "snooze":
			return consumer.Snooze(time.Hour)
		case "dead":
			return consumer.DeadLetter(cause)
		case "drop":
			return consumer.Drop(cause)
		}
		started <- job.ID
		return hang(ctx, job)
	})
	receipts, err := q.EnqueueBatch(q.ctx, []fairshard.Job{
		{Tenant: "acme", Kind: "retry"}, {Tenant: "acme", Kind: "snooze"}, {Tenant: "acme", Kind: "dead"}, {Tenant: "acme", Kind: "drop"},
		{Tenant: "acme", Kind: "cancelled while running"}, {Tenant: "acme", Kind: "cancelled while waiting"}, {Tenant: "acme"}, {Tenant: "acme"},
	})
	q.must(err)
	q.await(harness.Patience, fairshard.Stats{Waiting: 3, Running: 1, Scheduled: 2, Dead: 1})
	<-started
	for _, i := range []int{5, 4} {
		_, err := q.Cancel(q.ctx, fairshard.Selector{Tenant: "acme", ID: receipts[i].ID})
		q.must(err)
	}
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 1, Running: 1, Scheduled: 2, Dead: 1})
	if id := <-started; id != receipts[6].ID {
		t.Errorf("the permit went to %s, not %s", id, receipts[6].ID)
	}
}

func TestSendingOneJobAtATimeDoesNotDodgeARate(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.set("brisk", tenant.Policy{Rate: 10, Burst: 2})
	q.set("slow", tenant.Policy{Rate: hourly})
	q.consume(succeed)
	q.fill("slow", 1)
	q.awaitEmpty()

	began := time.Now()
	for range 17 {
		q.fill("brisk", 1)
		q.awaitEmpty()
	}
	if took := time.Since(began); took < 1450*time.Millisecond {
		t.Errorf("17 jobs at 10 a second with a burst of 2 took only %v", took)
	}
	// By now an idle tenant without a rate would have been forgotten.
	q.fill("slow", 1)
	q.settlesAt(promised, fairshard.Stats{Waiting: 1})
}

func TestBacklogLimitIsExactAndRefusesOnlyItsOwnJobs(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.must(q.SetPolicies(q.ctx, map[string]tenant.Policy{"home": {MaxBacklog: 50}, "spread": {MaxBacklog: 50, Spread: true}}))
	var producers sync.WaitGroup
	for range 4 {
		producer := openQueue(t, q.rdb, q.Name())
		producers.Go(func() {
			for i := range 40 {
				delay := time.Duration(i%2) * time.Hour
				receipts, _ := producer.EnqueueBatch(q.ctx, []fairshard.Job{{Tenant: "other"}, {Tenant: "home", Delay: delay}, {Tenant: "spread", Delay: delay}})
				for n, receipt := range receipts {
					if receipt.Err != nil && (n == 0 || !errors.Is(receipt.Err, fairshard.ErrBacklogFull)) {
						t.Error(receipt.Err)
					}
				}
			}
		})
	}
	producers.Wait()
	stats := q.stats()
	if stats.Waiting+stats.Scheduled != 160+50+50 {
		t.Fatalf("the queue has %+v, want 160 jobs of the unlimited tenant and 50 of each other", stats)
	}
	q.consume(succeed)
	q.await(harness.Patience, fairshard.Stats{Scheduled: stats.Scheduled})
	q.fill("home", 1)
}

func TestOnePlanChangeReachesAllItsTenants(t *testing.T) {
	t.Parallel()
	const tenants = 2000
	q := newQueue(t)
	q.must(q.SetPlan(q.ctx, fairshard.DefaultPlan, tenant.Policy{Rate: hourly}))
	q.must(q.SetPlan(q.ctx, "pro", tenant.Policy{Burst: 2}))
	policies, jobs := map[string]tenant.Policy{}, []fairshard.Job{{Tenant: "free"}, {Tenant: "free"}}
	for i := range tenants {
		job := fairshard.Job{Tenant: fmt.Sprint("pro", i)}
		policies[job.Tenant], jobs = tenant.Policy{Plan: "pro"}, append(jobs, job, job, job)
	}
	policies["pro0"] = tenant.Policy{Plan: "pro", Rate: hourly}
	q.must(q.SetPolicies(q.ctx, policies))
	_, err := q.EnqueueBatch(q.ctx, jobs)
	q.must(err)
	q.consume(succeed)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: tenants + 1})

	q.must(q.SetPlan(q.ctx, "pro", tenant.Policy{Rate: tenant.Unlimited}))
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 2})
	q.must(q.DeletePlan(q.ctx, fairshard.DefaultPlan))
	q.settlesAt(promised, fairshard.Stats{Waiting: 1})
}

func TestPauseAndResumeTakeEffectOnARunningFleet(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.consume(succeed)
	q.must(q.PauseTenant(q.ctx, "acme", noEnd))
	q.must(q.PauseTenant(q.ctx, "", noEnd))
	q.set("acme", tenant.Policy{Weight: 5})
	for _, name := range []string{"acme", "", "other"} {
		q.fill(name, 10)
	}
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 20})

	q.must(q.Pause(q.ctx, noEnd))
	q.must(q.ResumeTenant(q.ctx, "acme"))
	q.fill("other", 5)
	q.settlesAt(promised, fairshard.Stats{Waiting: 25})
	q.must(q.Resume(q.ctx))
	q.settlesAt(promised, fairshard.Stats{Waiting: 10})
	q.must(q.ResumeTenant(q.ctx, ""))
	q.await(promised, fairshard.Stats{})
}

func TestTimedPauseEndsByItself(t *testing.T) {
	t.Parallel()
	q, ran := newQueue(t), make(chan time.Time, 1)
	q.consume(func(_ context.Context, job *consumer.Job) error {
		ran <- job.StartedAt
		return nil
	})
	for what, pause := range map[string]func(context.Context, time.Time) error{
		"queue": q.Pause, "tenant": func(ctx context.Context, until time.Time) error { return q.PauseTenant(ctx, "acme", until) },
	} {
		q.must(pause(q.ctx, noEnd))
		q.fill("acme", 1)
		until := time.Now().Add(quiet)
		q.must(pause(q.ctx, until))
		q.await(quiet+promised, fairshard.Stats{})
		// A consumer's estimate of Redis's clock runs late by the time that a reply takes.
		if early := until.Sub(<-ran); early > quiet/3 {
			t.Errorf("a job ran %v before the pause of its %s ended", early, what)
		}
	}
}

func TestBlockedTenantsCauseNoPolling(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	q := newQueue(t)
	q.must(q.SetPolicies(q.ctx, map[string]tenant.Policy{"throttled": {Rate: hourly}, "capped": {MaxConcurrency: 1}}))
	q.must(q.PauseTenant(q.ctx, "paused", noEnd))
	for _, name := range []string{"throttled", "capped", "paused"} {
		q.fill(name, 100)
	}
	q.through(&harness.Proxy{Judge: func(harness.Exchange) harness.Verdict {
		calls.Add(1)
		return harness.Pass
	}}).consume(hang)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 298, Running: 2})
	calls.Store(0)
	time.Sleep(time.Second)
	if n := calls.Load(); n > 100 {
		t.Errorf("two consumers with nothing to claim made %d calls in a second", n)
	}
}

func TestHeadroomKeepsWorkersFromATenantThatHangs(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.set("spread", tenant.Policy{Spread: true})
	q.fill("home", 50)
	q.fill("spread", 50)
	group, err := consumer.New(q.Queue, func(ctx context.Context, job *consumer.Job) error {
		if job.Tenant == "quiet" {
			return nil
		}
		return hang(ctx, job)
	}, consumer.Options{Concurrency: 12, MaxTenantShare: 0.25, ShutdownGrace: time.Millisecond})
	q.must(err)
	run(t, group)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 94, Running: 6})
	q.fill("quiet", 100)
	q.await(harness.Patience, fairshard.Stats{Waiting: 94, Running: 6})
}

func TestQueuesShareOneConcurrencyAndKeepTheirOwnLimits(t *testing.T) {
	t.Parallel()
	capped, free := newQueue(t), newQueue(t)
	capped.set("acme", tenant.Policy{MaxConcurrency: 1})
	capped.fill("acme", 40)
	free.fill("acme", 300)
	var all, inCapped gauge
	work := all.taking(10 * time.Millisecond)
	group, err := consumer.New(capped.Queue, func(ctx context.Context, job *consumer.Job) error {
		inCapped.add(1)
		defer inCapped.add(-1)
		return work(ctx, job)
	}, consumer.Options{Concurrency: 6})
	capped.must(err)
	capped.must(group.Add(free.Queue, work, 3))
	run(t, group)
	capped.awaitEmpty()
	free.awaitEmpty()
	if all.highest() != 6 || inCapped.highest() != 1 {
		t.Errorf("%d jobs ran at once, want 6; %d in the capped queue, want 1", all.highest(), inCapped.highest())
	}
}

// leftovers returns the queue's keys other than its settings, what lists its consumers, and the receipts of producers.
func (q queue) leftovers() (keys []string) {
	q.must(servers.Each(func(node *harness.Node) error {
		found, err := node.Client.Keys(q.ctx, "jobs:{"+q.Name()+":[0-9]*").Result()
		for _, key := range found {
			if !strings.HasSuffix(key, "}:meta") && !strings.HasSuffix(key, "}:plans") && !strings.Contains(key, "}:sent:") {
				keys = append(keys, key)
			}
		}
		return err
	}))
	return keys
}

func TestTenantsThatComeAndGoLeaveNothing(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.must(q.SetPlan(q.ctx, fairshard.DefaultPlan, tenant.Policy{MaxConcurrency: 4, Rate: 40, Burst: 4}))
	q.consume(succeed)
	q.set("0", tenant.Policy{Spread: true})
	for i := range 100 {
		if i%10 == 0 {
			q.must(q.PauseTenant(q.ctx, fmt.Sprint(i), time.Now().Add(quiet)))
		}
		q.fill(fmt.Sprint(i), 6)
	}
	q.must(q.DeletePolicy(q.ctx, "0"))
	q.awaitEmpty()
	harness.Eventually(t, 10*time.Second, func() error {
		if keys := q.leftovers(); keys != nil || q.controls("0").Gathering {
			return fmt.Errorf("%d keys are left, such as %q; gathering: %t", len(keys), keys[:min(len(keys), 5)], q.controls("0").Gathering)
		}
		return nil
	})
}

func TestControlsCanBeSetWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	q := openQueue(t, harness.New(t, harness.Options{Topology: harness.Single}).Client(t), "full")
	q.fill("acme", 10)
	q.must(q.rdb.ConfigSet(q.ctx, "maxmemory", "1").Err())
	if _, err := q.Enqueue(q.ctx, fairshard.Job{}); !errors.Is(err, fairshard.ErrRedisFull) {
		t.Fatalf("an enqueue gave %v", err)
	}
	q.must(q.SetPlan(q.ctx, "pro", tenant.Policy{Weight: 2}))
	q.set("acme", tenant.Policy{Plan: "pro"})
	q.set("big", tenant.Policy{Spread: true})
	q.must(q.PauseTenant(q.ctx, "acme", noEnd))
	q.must(q.Pause(q.ctx, noEnd))
	if got := q.controls("acme"); got.Effective.Weight != 2 || !got.Pause.Paused || !got.QueuePause.Paused {
		t.Errorf("the controls are %+v", got)
	}
}

// BenchmarkControls times changes to 40,000 tenants that each have a job, and reports the longest script.
func BenchmarkControls(b *testing.B) {
	q := newQueue(b)
	q.must(q.SetPlan(q.ctx, "pro", tenant.Policy{}))
	policies, jobs := map[string]tenant.Policy{}, make([]fairshard.Job, 40_000)
	for i := range jobs {
		jobs[i].Tenant = fmt.Sprint("tenant", i)
		policies[jobs[i].Tenant] = tenant.Policy{Plan: "pro", Weight: 2, Rate: 5}
	}
	_, err := q.EnqueueBatch(q.ctx, jobs)
	q.must(err)
	measure := func(name string, do func(i int)) {
		b.Run(name, func(b *testing.B) {
			q.must(servers.ResetSlowLog(q.ctx, 100*time.Microsecond))
			for i := 0; b.Loop(); i++ {
				do(i)
			}
			slowest, err := servers.SlowLog(q.ctx)
			if q.must(err); len(slowest) > 0 {
				b.ReportMetric(slowest[0].Duration.Seconds()*1000, "longest-ms")
			}
		})
	}
	measure("set-all", func(int) { q.must(q.SetPolicies(q.ctx, policies)) })
	measure("set-one", func(i int) { q.set("tenant1", tenant.Policy{Weight: 1 + i%2}) })
	measure("set-plan", func(i int) { q.must(q.SetPlan(q.ctx, "pro", tenant.Policy{MaxConcurrency: 1 + i%2})) })
	measure("switch-spread", func(i int) { q.set("tenant1", tenant.Policy{Spread: i%2 == 0}) })
	measure("list", func(int) {
		for _, err := range q.Policies(q.ctx) {
			q.must(err)
		}
	})
	widest := map[string]tenant.Policy{}
	for _, job := range jobs[:256] {
		widest[job.Tenant] = tenant.Policy{Spread: true, MaxConcurrency: 100}
	}
	measure("set-256-spread", func(int) { q.must(q.SetPolicies(q.ctx, widest)) })
}
