package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/tenant"
)

func TestAMistypedQueueIsAnErrorAndCreatesNothing(t *testing.T) {
	r := newRig(t)
	must(r.admin.Create(r.ctx, "audit", 1))
	before := r.server.Keys()
	_, opening := r.admin.Queue(r.ctx, "emial")
	_, deleting := r.admin.DeleteQueue(r.ctx, "emial", admin.Run{})
	_, examining := r.admin.Doctor(r.ctx, "emial")
	for _, err := range []error{opening, deleting, examining} {
		if !errors.Is(err, fairshard.ErrNoQueue) {
			t.Errorf("got %v, want ErrNoQueue", err)
		}
	}
	equal(t, "keys", fmt.Sprint(r.server.Keys()), fmt.Sprint(before))
	equal(t, "queues", fmt.Sprint(must(r.admin.Queues(r.ctx))), "[audit email]")
	equal(t, "cached handle", must(r.admin.Queue(r.ctx, "email")), r.Queue)
}

func TestACachedQueueFollowsADeletionElsewhere(t *testing.T) {
	r := newRig(t)
	other := r.newAdmin(admin.Options{})
	must(other.DeleteQueue(r.ctx, "email", admin.Run{}))
	if _, err := r.Enqueue(r.ctx, fairshard.Job{}); !errors.Is(err, fairshard.ErrNoQueue) {
		t.Errorf("an enqueue on the old handle got %v", err)
	}
	must(other.Create(r.ctx, "email", 2))
	r.await("the new layout", func() bool { return must(r.admin.Queue(r.ctx, "email")).Shards() == 2 })
}

func TestNothingWaitsForEverOnAServerThatIsGone(t *testing.T) {
	r := newRig(t)
	a := r.newAdmin(admin.Options{Timeout: time.Second})
	q := must(a.Queue(r.ctx, "email"))
	r.server.Close()
	ctx := context.Background()
	second := func(_ any, err error) error { return err }
	calls := []func() error{
		func() error { return a.Ping(ctx) },
		func() error { return second(a.Queues(ctx)) },
		func() error { return second(a.Doctor(ctx)) },
		func() error { return second(a.DeleteQueue(ctx, "email", admin.Run{})) },
		func() error { return second(q.Overview(ctx)) },
		func() error { return second(q.Tenants(ctx, "", 0)) },
		func() error { return second(q.Tenant(ctx, "acme")) },
		func() error { return second(q.List(ctx, admin.Filter{}, admin.Page{})) },
		func() error { return second(q.Delete(ctx, admin.Filter{}, admin.Run{})) },
		func() error { return second(q.DeleteTenant(ctx, "acme", admin.Run{})) },
	}
	errs := make(chan error)
	for _, call := range calls {
		go func() { errs <- call() }()
	}
	for range calls {
		if err := <-errs; !errors.Is(err, fairshard.ErrUnavailable) && !errors.Is(err, fairshard.ErrUnknown) {
			t.Errorf("got %v, want an outage", err)
		}
	}
}

func near(t *testing.T, what string, got admin.Seconds, want time.Duration) {
	t.Helper()
	if (got.Duration() - want).Abs() > 30*time.Second {
		t.Errorf("%s: got %v, want about %v", what, got, want)
	}
}

// setClock stops the server's clock at a time, and has the queue learn it.
func (r *rig) setClock(now time.Time) {
	r.server.SetTime(now)
	r.stats()
}

func TestRunnableBacklogLeavesOutWhatCannotRun(t *testing.T) {
	r, start := newRig(t), time.Now()
	r.setClock(start)
	r.ok(r.PauseTenant(r.ctx, "paused", start.Add(3*time.Hour)))
	r.enqueueMany(5, fairshard.Job{Tenant: "paused"})
	r.setClock(start.Add(time.Hour))
	r.enqueueMany(3, fairshard.Job{Tenant: "keyed", Key: "k"})
	r.enqueue(fairshard.Job{Tenant: "late", Delay: 24 * time.Hour}, fairshard.Job{Tenant: "due", Delay: time.Minute})
	r.setClock(start.Add(2 * time.Hour))

	o := must(r.Overview(r.ctx))
	equal(t, "waiting, runnable, blocked, scheduled", [4]int64{o.Waiting, o.Runnable, o.Blocked, o.Scheduled}, [4]int64{9, 2, 2, 1})
	near(t, "oldest runnable", o.OldestRunnable, time.Hour)
	equal(t, "the node's load", o.Nodes[0].Load, o.Load)

	r.setClock(start.Add(4 * time.Hour))
	o = must(r.Overview(r.ctx))
	equal(t, "runnable once the pause has ended, with no consumer", o.Runnable, 7)
	near(t, "oldest runnable", o.OldestRunnable, 4*time.Hour)

	r.ok(r.Pause(r.ctx, time.Time{}))
	o = must(r.Overview(r.ctx))
	equal(t, "paused", fmt.Sprint(o.Pause == fairshard.Pause{Paused: true}, o.Runnable, o.OldestRunnable), "true 0 0s")
}

func TestOverviewsFindAndFollowTheOldestOfManyTenants(t *testing.T) {
	r, start := newRig(t), time.Now()
	r.Queue = must(r.admin.Create(r.ctx, "one", 1))
	r.setClock(start)
	r.ok(r.PauseTenant(r.ctx, "oldest", time.Time{}))
	r.enqueue(fairshard.Job{Tenant: "oldest"})
	r.setClock(start.Add(time.Hour))
	jobs := make([]fairshard.Job, 400)
	for i := range jobs {
		jobs[i].Tenant = fmt.Sprint("t", i)
	}
	r.enqueue(jobs...)
	r.ok(r.ResumeTenant(r.ctx, "oldest"))
	for i := range 6 {
		if o := must(r.Overview(r.ctx)); i >= 2 {
			near(t, "oldest runnable", o.OldestRunnable, time.Hour)
		}
	}
}

func TestADamagedShardIsNamedAndLeftOut(t *testing.T) {
	r := newRig(t)
	r.enqueueMany(9, fairshard.Job{})
	r.ok(r.server.Set("jobs:{email:1}:dead", "text"))
	o := must(r.Overview(r.ctx))
	equal(t, "overview", fmt.Sprint(o.Waiting, o.Missing, strings.Contains(o.Shards[1].Error, "{email:1}:dead")), "6 [1] true")
	top := must(r.Tenants(r.ctx, "", 0))
	equal(t, "tenants", fmt.Sprint(top.Top[0].Waiting, top.Missing), "6 [1]")
	listing := must(r.List(r.ctx, admin.Filter{}, admin.Page{Limit: 1}))
	equal(t, "listing", fmt.Sprint(listing.Missing, len(r.all(admin.Filter{}, admin.Page{}))), "[1] 6")
	if _, err := r.Delete(r.ctx, admin.Filter{}, admin.Run{}); !errors.Is(err, fairshard.ErrWrongType) {
		t.Errorf("a repair got %v, want it to fail", err)
	}
}

func (r *rig) ranking(by admin.Order, limit int) (names []string) {
	for _, load := range must(r.Tenants(r.ctx, by, limit)).Top {
		names = append(names, load.Tenant)
	}
	return names
}

func TestTenantsAreRankedOverAllTheirShards(t *testing.T) {
	r := newRig(t)
	r.bury(fairshard.Job{Tenant: "failing"}, fairshard.Job{Tenant: "failing"})
	r.enqueue(fairshard.Job{Tenant: "hanging"})
	r.consume(consumer.Options{Concurrency: 1}, hang)
	r.await("worker time", func() bool { return r.ranking(admin.ByWork, 1)[0] == "hanging" && r.stats().Running == 1 })
	r.ok(r.Pause(r.ctx, time.Time{}))
	r.ok(r.SetPolicy(r.ctx, "wide", tenant.Policy{Spread: true}))
	r.enqueueMany(12, fairshard.Job{Tenant: "wide"})
	r.enqueueMany(10, fairshard.Job{Tenant: "\xff deep"})
	r.enqueueMany(9, fairshard.Job{})

	equal(t, "by backlog", fmt.Sprintf("%q", r.ranking(admin.ByBacklog, 3)), `["wide" "\xff deep" ""]`)
	equal(t, "by running", r.ranking(admin.ByRunning, 1)[0], "hanging")
	equal(t, "by failures", r.ranking(admin.ByFailures, 1)[0], "failing")
	equal(t, "by dead", r.ranking(admin.ByDead, 1)[0], "failing")
	top := must(r.Tenants(r.ctx, "", 0))
	var shares float64
	for _, load := range top.Top {
		shares += load.Share
	}
	equal(t, "total, and the first", fmt.Sprint(top.Total, top.Top[0].Backlog, top.Top[0].Spread, shares > 0.5), "5 12 true true")
	equal(t, "detail", must(r.Tenant(r.ctx, "wide")).Waiting, 12)
}

func TestOldestWaitIsThatOfAJobWhichStillWaits(t *testing.T) {
	r, start := newRig(t), time.Now()
	r.setClock(start)
	gone := r.enqueue(fairshard.Job{Tenant: "a"}, fairshard.Job{Tenant: "b"})
	r.setClock(start.Add(time.Hour))
	r.enqueue(fairshard.Job{Tenant: "low", Priority: fairshard.Low})
	r.setClock(start.Add(2 * time.Hour))
	r.enqueue(fairshard.Job{Tenant: "a"}, fairshard.Job{Tenant: "b"}, fairshard.Job{Tenant: "low", Priority: fairshard.High})
	must(r.Delete(r.ctx, admin.Filter{IDs: gone}, admin.Run{}))
	r.setClock(start.Add(3 * time.Hour))

	first := must(r.Tenants(r.ctx, admin.ByWait, 1)).Top[0]
	equal(t, "tenant", first.Tenant, "low")
	near(t, "its wait", first.OldestWait, 2*time.Hour)
	near(t, "oldest runnable", must(r.Overview(r.ctx)).OldestRunnable, 2*time.Hour)
}

func TestExplainNamesWhatHoldsEachJob(t *testing.T) {
	r := newRig(t)
	job := func(id string) admin.Explanation { return must(r.Job(r.ctx, admin.JobRef{ID: id}, false)).Explanation }
	of := func(name string) admin.Reason { return must(r.Tenant(r.ctx, name)).Explanation.Reason }

	dead := r.bury(fairshard.Job{Tenant: "dead", Payload: []byte("no\x1b[2J")})
	r.ok(r.SetPolicies(r.ctx, map[string]tenant.Policy{"capped": {MaxConcurrency: 1}, "slow": {Rate: 0.001}}))
	r.ok(r.PauseTenant(r.ctx, "paused", time.Now().Add(time.Hour)))
	paused, capped := r.enqueueMany(1, fairshard.Job{Tenant: "paused"}), r.enqueueMany(2, fairshard.Job{Tenant: "capped"})
	slow, keyed := r.enqueueMany(2, fairshard.Job{Tenant: "slow"}), r.enqueueMany(3, fairshard.Job{Tenant: "keyed", Key: "k", Kind: "fail"})
	later := r.enqueue(fairshard.Job{Tenant: "later", Delay: time.Hour}, fairshard.Job{Kind: "pass", ID: "mine", KeepResult: time.Hour})
	equal(t, "with no consumer", fmt.Sprintln(job(capped[0]).Reason, of("capped"), of("nobody")), "no_consumer no_consumer idle\n")

	r.consume(consumer.Options{Concurrency: 3}, func(ctx context.Context, job *consumer.Job) error {
		switch job.Kind {
		case "fail":
			return consumer.Retry(time.Hour, errors.New("busy"))
		case "pass":
			return job.SetResult([]byte("sent"))
		}
		return hang(ctx, job)
	})
	r.await("the jobs to settle", func() bool {
		o := must(r.Overview(r.ctx))
		return o.Running == 2 && o.Scheduled == 2 && o.Succeeded == 1 && o.Workers == 3 && o.Runnable == 0
	})
	last := r.enqueueMany(50, fairshard.Job{Tenant: "crowd"})[49]
	r.await("the crowd to take the last worker", func() bool { return r.stats().Running == 3 && job(last).Reason != admin.ReasonRunning })
	for id, want := range map[string]admin.Reason{
		dead[0]: admin.ReasonDead, paused[0]: admin.ReasonPaused, capped[0]: admin.ReasonRunning, capped[1]: admin.ReasonAtCap,
		slow[1]: admin.ReasonThrottled, keyed[0]: admin.ReasonRetrying, keyed[2]: admin.ReasonBehindKey,
		later[0]: admin.ReasonScheduled, later[1]: admin.ReasonEnded, last: admin.ReasonTurn,
	} {
		got := job(id)
		timed := slices.Contains([]admin.Reason{admin.ReasonPaused, admin.ReasonThrottled, admin.ReasonRetrying, admin.ReasonScheduled}, want)
		if got.Reason != want || got.Until.After(time.Now()) != timed || strings.Contains(got.Text, "\x1b") {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	equal(t, "jobs ahead", job(keyed[2]).Ahead, 2)
	equal(t, "consumer", job(capped[0]).Consumer.Concurrency, 3)
	equal(t, "tenants", fmt.Sprintln(of("paused"), of("capped"), of("slow"), of("keyed"), of("later"), of("crowd")),
		"paused at_cap throttled behind_key scheduled turn\n")
	equal(t, "result", string(must(r.Job(r.ctx, admin.JobRef{CallerID: "mine"}, true)).Result), "sent")
	equal(t, "result unasked", len(must(r.Job(r.ctx, admin.JobRef{CallerID: "mine"}, false)).Result), 0)
	r.ok(r.Pause(r.ctx, time.Time{}))
	equal(t, "queue paused", of("crowd"), admin.ReasonQueuePaused)
	if _, err := r.Job(r.ctx, admin.JobRef{ID: "9-" + last[2:]}, false); !errors.Is(err, fairshard.ErrNoJob) {
		t.Errorf("a job on no shard: %v", err)
	}
}
