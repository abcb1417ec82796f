package admin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// fill gives the queue jobs in every state, and returns them as the lookup of each has it.
func (r *rig) fill(random *rand.Rand) map[string]admin.Job {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	some := func(n int, shape func(*fairshard.Job)) []fairshard.Job {
		jobs := make([]fairshard.Job, n)
		for i := range jobs {
			jobs[i] = fairshard.Job{
				Tenant: pick("", "a", "a:1", "b *", "\xff"), Kind: pick("", "mail", "sms"), Key: pick("", "", "k", "[k]"),
				Priority: fairshard.Priority(random.IntN(3) - 1), Payload: []byte(pick("Timeout after 3s", "timeout after 5s", "refused")),
			}
			shape(&jobs[i])
		}
		return jobs
	}
	ids := r.bury(some(12, func(*fairshard.Job) {})...)
	due := time.Now().Add(time.Hour)
	ids = append(ids, r.enqueue(some(12, func(job *fairshard.Job) { job.RunAt = due })...)...)
	ids = append(ids, r.enqueue(some(30, func(*fairshard.Job) {})...)...)
	ids = append(ids, r.enqueueMany(2, fairshard.Job{Tenant: "a", Key: "k"})...)
	var started atomic.Int64
	r.consume(consumer.Options{Concurrency: 3}, func(ctx context.Context, job *consumer.Job) error {
		started.Add(1)
		return hang(ctx, job)
	})
	r.await("running jobs", func() bool { return started.Load() == 3 })
	r.ok(r.Pause(r.ctx, time.Time{}))
	r.await("jobs fetched ahead to come back", func() bool { return r.stats().Running == 3 })

	jobs := map[string]admin.Job{}
	for _, job := range r.all(admin.Filter{IDs: ids}, admin.Page{Limit: 20}) {
		jobs[job.ID] = job
	}
	equal(r.t, "jobs by ID", len(jobs), len(ids))
	return jobs
}

func TestListCountAndDryRunAgreeWithEachJobsLookup(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	jobs := r.fill(random)
	filters := []admin.Filter{
		{}, {State: admin.Waiting}, {State: admin.Blocked}, {State: admin.Running}, {State: admin.Scheduled}, {State: admin.Dead},
		{Tenant: new("")}, {Tenant: new("a")}, {Tenant: new("\xff"), State: admin.Dead}, {Tenant: new("a"), Key: "k"},
		{Kind: "sms"}, {Key: "[k]"}, {Error: "TIMEOUT"},
	}
	for _, f := range filters {
		var want []string
		for id, job := range jobs {
			if (f.State == "" || job.State == f.State) && (f.Tenant == nil || job.Tenant == *f.Tenant) && (f.Kind == "" || job.Kind == f.Kind) &&
				(f.Key == "" || job.Key == f.Key) && (f.Error == "" || strings.Contains(job.Error, "imeout")) {
				want = append(want, id)
			}
		}
		if len(want) == 0 {
			t.Fatalf("no job is there for %+v to match", f)
		}
		listed := r.all(f, admin.Page{Limit: 7})
		for _, job := range listed {
			equal(t, "a listed job", fmt.Sprint(job), fmt.Sprint(jobs[job.ID]))
		}
		what := fmt.Sprintf("%+v", f)
		equal(t, what, fmt.Sprint(slices.Sorted(slices.Values(idsOf(listed)))), fmt.Sprint(slices.Sorted(slices.Values(want))))
		equal(t, what, must(r.Count(r.ctx, f)), int64(len(want)))
	}
	before := r.stats()
	dry := must(r.Delete(r.ctx, admin.Filter{Error: "refused"}, admin.Run{DryRun: true}))
	equal(t, "a dry run", fmt.Sprint(dry.Matched > 0, dry.Changed, r.stats()), fmt.Sprint(true, 0, before))
}

func TestListingsAreInOrder(t *testing.T) {
	r := newRig(t)
	older, newer := r.bury(fairshard.Job{Tenant: "a"}), r.bury(fairshard.Job{Tenant: "b"})
	equal(t, "dead", fmt.Sprint(idsOf(r.all(admin.Filter{State: admin.Dead}, admin.Page{Limit: 1}))), fmt.Sprint(append(newer, older...)))

	waiting := r.enqueue(fairshard.Job{Tenant: "a", Priority: fairshard.Low}, fairshard.Job{Tenant: "a"}, fairshard.Job{Tenant: "a", Priority: fairshard.High})
	slices.Reverse(waiting)
	equal(t, "waiting", fmt.Sprint(idsOf(r.all(admin.Filter{State: admin.Waiting}, admin.Page{Limit: 2}))), fmt.Sprint(waiting))

	jobs, start := make([]fairshard.Job, 300), time.Now()
	for i := range jobs {
		jobs[i].RunAt = start.Add(time.Duration(2-i%2) * time.Hour)
	}
	r.enqueue(jobs...)
	scheduled := r.all(admin.Filter{State: admin.Scheduled}, admin.Page{Limit: 110})
	equal(t, "scheduled, with ties", fmt.Sprint(len(slices.Compact(slices.Sorted(slices.Values(idsOf(scheduled))))), len(scheduled)), "300 300")
	equal(t, "soonest first", slices.IsSortedFunc(scheduled, func(a, b admin.Job) int { return a.At.Compare(b.At) }), true)
}

func TestJobsThatStatsCallWaitingAreFoundWithNoConsumer(t *testing.T) {
	r := newRig(t)
	r.enqueue(fairshard.Job{Tenant: "a", Delay: time.Minute})
	r.ok(r.rdb.LPush(r.ctx, "jobs:{email:2}:ready", "pushed").Err())
	r.setClock(time.Now().Add(time.Hour))
	equal(t, "listed", len(r.all(admin.Filter{State: admin.Waiting}, admin.Page{})), 2)
	equal(t, "deleted", must(r.Delete(r.ctx, admin.Filter{State: admin.Waiting}, admin.Run{})).Changed, 2)
	equal(t, "left", r.stats(), fairshard.Stats{})
}

func TestPayloadsAreReadOnlyWhenAskedFor(t *testing.T) {
	r, big := newRig(t), bytes.Repeat([]byte("x"), 3000)
	r.enqueue(
		fairshard.Job{Tenant: "a", Payload: big},
		fairshard.Job{Tenant: "a", Payload: big, Key: "k", ID: "i", Kind: "mail", KeepResult: time.Hour, Headers: map[string]string{"h": "v", "": ""}},
	)
	for _, payloads := range []bool{false, true} {
		jobs := r.all(admin.Filter{}, admin.Page{Payloads: payloads})
		equal(t, "sizes", fmt.Sprint(jobs[0].Size, jobs[1].Size, jobs[1].Kind), "3000 3000mail")
		equal(t, "payload", bytes.Equal(jobs[1].Payload, big), payloads)
		equal(t, "headers", len(jobs[1].Headers) == 2, payloads)
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	r := newRig(t)
	for _, f := range []admin.Filter{{State: "failed"}, {OlderThan: -1}, {OlderThan: 2, NewerThan: 1}, {IDs: []string{"mine"}}} {
		if _, err := r.Delete(r.ctx, f, admin.Run{}); !errors.Is(err, fairshard.ErrInvalid) {
			t.Errorf("%+v: got %v", f, err)
		}
	}
	_, cursor := r.List(r.ctx, admin.Filter{}, admin.Page{Cursor: "AAAA"})
	_, state := r.Redrive(r.ctx, admin.Filter{State: admin.Running}, admin.Run{})
	equal(t, "refused", errors.Is(cursor, fairshard.ErrInvalid) && errors.Is(state, fairshard.ErrInvalid), true)
}

func TestRedriveTakesTheMatchingDeadLettersOldestFirst(t *testing.T) {
	r, start := newRig(t), time.Now()
	job := func(text string) fairshard.Job { return fairshard.Job{Tenant: "a", Payload: []byte(text)} }
	r.setClock(start.Add(-2 * time.Hour))
	first := r.bury(job("dial 10.0.0.1:25: refused"), job("status 500"))
	r.setClock(start.Add(-time.Hour))
	second := r.bury(job("dial 10.0.0.22:587: refused"))
	r.setClock(start)
	r.bury(job("dial 10.0.0.3:25: refused"), job("status 429"))

	groups := must(r.ErrorGroups(r.ctx, admin.Filter{}, -1))
	top := groups.Groups[0]
	equal(t, "groups", fmt.Sprintln(len(groups.Groups), top.Pattern, top.Count, top.Tenants, top.Last.Sub(top.First)), "3 dial #:#: refused 3 1 2h0m0s\n")
	equal(t, "a sample", must(r.ErrorGroups(r.ctx, admin.Filter{}, 2)).Examined, 2)
	equal(t, "newer", must(r.Count(r.ctx, admin.Filter{NewerThan: 90 * time.Minute})), 3)

	var reported admin.Outcome
	outcome := must(r.Redrive(r.ctx, admin.Filter{ErrorGroup: top.Pattern, OlderThan: 30 * time.Minute}, admin.Run{Progress: func(o admin.Outcome) { reported = o }}))
	equal(t, "outcome", fmt.Sprint(outcome.Matched, outcome.Changed, reported == outcome), "2 2 true")
	waiting := r.all(admin.Filter{State: admin.Waiting}, admin.Page{})
	equal(t, "redriven", fmt.Sprint(idsOf(waiting), waiting[0].Attempts), fmt.Sprint([]string{first[0], second[0]}, 0))

	later := r.enqueue(fairshard.Job{Delay: time.Hour})
	equal(t, "by ID", must(r.Redrive(r.ctx, admin.Filter{IDs: []string{first[0], first[1], first[1], later[0]}}, admin.Run{})).Changed, 2)
	equal(t, "stats", r.stats(), fairshard.Stats{Waiting: 4, Dead: 2})
}

func TestDeadLettersGoAtTheirMaximumAge(t *testing.T) {
	r, start := newRig(t), time.Now()
	r.setClock(start.Add(-2 * time.Hour))
	r.bury(fairshard.Job{Tenant: "a"})
	r.setClock(start)
	kept := r.bury(fairshard.Job{Tenant: "a"})
	r.consume(consumer.Options{}, hang)
	r.ok(r.SetDeadMaxAge(r.ctx, time.Hour))
	r.await("the old one to go", func() bool { return r.stats().Dead == 1 })
	equal(t, "kept", fmt.Sprint(idsOf(r.all(admin.Filter{}, admin.Page{}))), fmt.Sprint(kept))
	equal(t, "age", must(r.Overview(r.ctx)).DeadMaxAge.String(), "1h0m0s")
}

func TestDeleteReachesEveryStateAndSparesTheRest(t *testing.T) {
	r := newRig(t)
	jobs := r.fill(rand.New(rand.NewPCG(3, 4)))
	total := len(jobs)
	maps.DeleteFunc(jobs, func(_ string, job admin.Job) bool { return job.Kind == "mail" })
	equal(t, "deleted", must(r.Delete(r.ctx, admin.Filter{Kind: "mail"}, admin.Run{})).Changed, int64(total-len(jobs)))
	r.await("cancelled handlers", func() bool { return must(r.Count(r.ctx, admin.Filter{})) == int64(len(jobs)) })
	equal(t, "left", fmt.Sprint(slices.Sorted(slices.Values(idsOf(r.all(admin.Filter{}, admin.Page{}))))), fmt.Sprint(slices.Sorted(maps.Keys(jobs))))
}

func TestAnExportEnqueuesAgainAsItWas(t *testing.T) {
	r, due := newRig(t), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	r.enqueue(
		fairshard.Job{Tenant: "\xff", Key: "\xfe", Payload: []byte{0, 255}, RunAt: due},
		fairshard.Job{Tenant: "\xff", Key: "\xfe", Payload: []byte(`{"to": 1}`), ID: "second", DedupeFor: time.Hour},
		fairshard.Job{Tenant: "\xff", Key: "\xfe", Payload: []byte(`"third"`), Headers: map[string]string{"h": "\x80"}},
		fairshard.Job{Tenant: "\xff", Kind: "mail", Priority: fairshard.High, Deadline: due, Timeout: time.Minute, MaxAttempts: 3},
	)
	var file bytes.Buffer
	equal(t, "exported", must(r.Export(r.ctx, admin.Filter{}, &file, admin.Run{})).Changed, 4)
	contents := func() string {
		jobs := r.all(admin.Filter{}, admin.Page{Payloads: true})
		for i := range jobs {
			if jobs[i].ID, jobs[i].EnqueuedAt = "", (time.Time{}); jobs[i].State != admin.Scheduled {
				jobs[i].At = time.Time{}
			}
		}
		return fmt.Sprint(jobs)
	}
	want := contents()
	r.Queue = must(r.admin.Create(r.ctx, "copy", 2))
	must(jobfile.Enqueue(r.ctx, r.Queue.Queue, &file, jobfile.Options{}))
	equal(t, "the copy", contents(), want)
}

// furnish gives a tenant something of every sort. Its name is in all of it.
func (r *rig) furnish(name string) {
	payload := []byte(name)
	r.ok(r.SetPolicy(r.ctx, name, tenant.Policy{Weight: 2, Spread: true}))
	r.ok(r.SetCron(r.ctx, fairshard.Cron{Name: "daily", Spec: "@yearly", Job: fairshard.Job{Tenant: name}}))
	r.ok(r.OpenBatch(r.ctx, name, "import", &fairshard.Job{Tenant: name, Payload: payload}))
	r.enqueue(
		fairshard.Job{Tenant: name, Payload: payload, Kind: "pass", ID: "done", DedupeFor: time.Hour, KeepResult: time.Hour},
		fairshard.Job{Tenant: name, Payload: payload, Kind: "die"},
		fairshard.Job{Tenant: name, Payload: payload, Kind: "late pass", Key: "k", ID: "held", KeepResult: time.Hour},
		fairshard.Job{Tenant: name, Payload: payload, Kind: "late failure"},
		fairshard.Job{Tenant: name, Payload: payload, Key: "k"},
		fairshard.Job{Tenant: name, Payload: payload, Delay: time.Hour, Batch: "import", KeepResult: time.Hour},
	)
	r.ok(r.SealBatch(r.ctx, name, "import"))
}

// consumeFurnished leaves two jobs of each tenant running, and counts those that have since been cancelled.
func (r *rig) consumeFurnished(tenants int64) (cancelled *atomic.Int64, stop func()) {
	cancelled = new(atomic.Int64)
	var started atomic.Int64
	stop = r.consume(consumer.Options{Concurrency: 8, Lease: 6 * time.Second}, func(ctx context.Context, job *consumer.Job) error {
		switch job.Kind {
		case "pass":
			return job.SetResult(job.Payload)
		case "die":
			return consumer.DeadLetter(errors.New(job.Tenant))
		}
		started.Add(1)
		<-ctx.Done()
		if cancelled.Add(1); job.Kind == "late pass" {
			return job.SetResult(job.Payload)
		}
		return errors.New(job.Tenant)
	})
	r.await("the jobs to settle", func() bool {
		return started.Load() == 2*tenants && r.stats() == fairshard.Stats{Waiting: tenants, Running: 2 * tenants, Scheduled: tenants, Dead: tenants}
	})
	return cancelled, stop
}

func TestDeleteTenantLeavesNothingOfIt(t *testing.T) {
	r := newRig(t)
	r.furnish("leaver")
	r.furnish("stayer")
	cancelled, stop := r.consumeFurnished(2)
	kept := r.keysWith("stayer")
	equal(t, "dry run", must(r.DeleteTenant(r.ctx, "leaver", admin.Run{DryRun: true})).Matched, 5)
	equal(t, "deleted, with the batch's finisher", must(r.DeleteTenant(r.ctx, "leaver", admin.Run{})).Changed, 6)
	r.await("its handlers to be cancelled", func() bool { return cancelled.Load() == 2 })
	equal(t, "stats", r.stats(), fairshard.Stats{Waiting: 1, Running: 2, Scheduled: 1, Dead: 1})
	equal(t, "the other's keys", fmt.Sprint(r.keysWith("stayer")), fmt.Sprint(kept))
	must(r.Job(r.ctx, admin.JobRef{Tenant: "stayer", CallerID: "done"}, true))

	stop()
	for line := range strings.Lines(r.server.Dump()) {
		if strings.Contains(line, "leaver") {
			t.Errorf("left behind: %s", line)
		}
	}
	equal(t, "controls", must(r.Controls(r.ctx, "leaver")), must(r.Controls(r.ctx, "never seen")))
}

func TestDeleteQueueLeavesNoKeyWhileConsumersRun(t *testing.T) {
	r := newRig(t)
	r.Queue = admin.Inspect(must(fairshard.Open(r.ctx, r.rdb, "e*", fairshard.Options{Shards: 2})))
	t.Cleanup(func() { r.Close() })
	others := r.keysWith("{email:")
	r.furnish("acme")
	cancelled, stop := r.consumeFurnished(1)
	equal(t, "dry run", must(r.admin.DeleteQueue(r.ctx, "e*", admin.Run{DryRun: true})).Matched, 5)
	equal(t, "deleted", must(r.admin.DeleteQueue(r.ctx, "e*", admin.Run{})).Changed, 5)
	r.await("handlers to be cancelled", func() bool { return cancelled.Load() == 2 })
	stop()
	equal(t, "keys", fmt.Sprint(r.keysWith("{e*:")), "[]")
	equal(t, "another queue's keys", fmt.Sprint(r.keysWith("{email:")), fmt.Sprint(others))
	equal(t, "queues", fmt.Sprint(must(r.admin.Queues(r.ctx))), "[email]")

	r.enqueue(fairshard.Job{Tenant: "acme"})
	equal(t, "made anew", fmt.Sprint(r.stats().Waiting, must(r.admin.Queues(r.ctx))), "1 [e* email]")
}

func TestAnInterruptedDeletionRefusesJobsAndCanBeFinished(t *testing.T) {
	r := newRig(t)
	r.enqueueMany(9, fairshard.Job{})
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	if err := r.Store().Wipe(ctx, time.Minute, func(*shard.Shard) { cancel() }); err == nil {
		t.Fatal("the deletion was not interrupted")
	}
	if _, err := r.Enqueue(r.ctx, fairshard.Job{}); !errors.Is(err, fairshard.ErrNoQueue) {
		t.Errorf("an enqueue got %v", err)
	}
	must(r.admin.DeleteQueue(r.ctx, "email", admin.Run{}))
	equal(t, "keys", fmt.Sprint(r.server.Keys()), "[]")
}
