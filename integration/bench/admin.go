package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/consumer"
)

func init() {
	const longest = ` The longest script is by SLOWLOG, so it includes time without a core.`
	register("admin/reads", `A queue holds 2M jobs of 100,000 tenants: 20,000 dead, a tenth scheduled, a twentieth with keys,
		and a tenth for one tenant. Each read's time and longest script are medians of five.
		 That tenant, then the queue, is deleted.`+longest, adminReads)
	register("admin/redrive", `100,000 dead letters of 60 tenants are grouped, exported and redriven. Medians of the rounds.`+longest, adminRedrive)
	register("admin/file", `1M jobs with 100-byte JSON payloads are enqueued from JSON Lines in memory, and by the library's
		batches. Memory is the growth of the live heap at its peak. Medians of interleaved rounds.`, adminFile)
}

// buryMany makes n dead letters in a queue that has no other job to run.
func (o *ours) buryMany(n int) {
	o.fill(n)
	group, err := consumer.New(o.queue, func(_ context.Context, job *consumer.Job) error {
		return consumer.DeadLetter(fmt.Errorf("deliver %s for %s: status 503", job.ID, job.Tenant))
	}, consumer.Options{Concurrency: o.workers, Logger: slog.New(slog.DiscardHandler)})
	o.t.check(err)
	defer o.t.background(1, func(ctx context.Context, _ int) error { return group.Run(ctx) })()
	o.t.await("dead letters", func() bool {
		stats, err := o.queue.Stats(o.t.ctx)
		o.t.check(err)
		return stats.Dead == int64(n)
	})
}

func (t *trial) timeCall(do func() error) time.Duration {
	start := time.Now()
	t.check(do())
	return time.Since(start)
}

func errorOf[T any](_ T, err error) error { return err }

// changing fails unless a repair changed the given number of jobs.
func changing(want int) func(admin.Outcome, error) error {
	return func(outcome admin.Outcome, err error) error {
		if err == nil && outcome.Changed != int64(want) {
			return fmt.Errorf("%d jobs were changed, not %d", outcome.Changed, want)
		}
		return err
	}
}

func adminReads(t *trial) {
	const dead, heavy = 20_000, "heavy"
	o, n := newOurs(t), t.about(2_000_000)
	o.buryMany(dead)
	o.tenants = t.names("org", 100_000)
	o.shape = func(i int, job *fairshard.Job) {
		switch part := 20 * i / n; {
		case part < 2:
			job.Delay = time.Hour
		case part < 4:
			job.Tenant = heavy
		case part == 4:
			job.Tenant, job.Key = o.tenants[i%10_000], "key"
		}
	}
	o.fill(n)
	a, err := admin.New(t.client(), admin.Options{})
	t.check(err)
	t.cleanup(func() { a.Close() })
	q, err := a.Queue(t.ctx, o.queue.Name())
	t.check(err)
	one, err := q.Enqueue(t.ctx, o.job(0))
	t.check(err)
	ofHeavy, err := q.Count(t.ctx, admin.Filter{Tenant: new(heavy)})
	t.check(err)

	var longest time.Duration
	read := func(name string, do func() error) {
		var times, scripts []time.Duration
		m := t.startMeter()
		for range 5 {
			scripts = append(scripts, t.longestCommand(func() { times = append(times, t.timeCall(do)) }))
		}
		c := m.stop(len(times))
		longest = max(longest, percentile(scripts, 50))
		t.expect(name, millis(percentile(times, 50)), "ms", atMost(300))
		t.note(name+": CPU of Redis and the client", c.each(millis(c.redisCPU+c.clientCPU)), "ms")
	}
	list := func(name string, f admin.Filter) {
		read("list, "+name, func() error { return errorOf(q.List(t.ctx, f, admin.Page{})) })
	}
	read("overview", func() error { return errorOf(q.Overview(t.ctx)) })
	for _, by := range []admin.Order{admin.ByBacklog, admin.ByWait, admin.ByWork} {
		read("top tenants by "+string(by), func() error { return errorOf(q.Tenants(t.ctx, by, 50)) })
	}
	read("one tenant", func() error { return errorOf(q.Tenant(t.ctx, heavy)) })
	read("one job", func() error { return errorOf(q.Job(t.ctx, admin.JobRef{ID: one.ID}, true)) })
	for _, state := range []admin.State{admin.Waiting, admin.Blocked, admin.Scheduled, admin.Dead} {
		list(string(state), admin.Filter{State: state})
	}
	list("one tenant's", admin.Filter{Tenant: &o.tenants[7]})
	list("a kind that none has", admin.Filter{Kind: "none"})
	read("dead letters by error", func() error { return errorOf(q.ErrorGroups(t.ctx, admin.Filter{}, 0)) })
	t.expect("longest script of a read", millis(longest), "ms", atMost(50))

	work := func(name string, do func() error) {
		var took time.Duration
		longest := t.longestCommand(func() { took = t.timeCall(do) })
		t.note(name, took.Seconds(), "s")
		t.expect(name+": longest script", millis(longest), "ms", atMost(50))
	}
	work("count by kind", func() error { return errorOf(q.Count(t.ctx, admin.Filter{Kind: "none"})) })
	work("delete the tenant", func() error { return changing(int(ofHeavy))(q.DeleteTenant(t.ctx, heavy, admin.Run{})) })
	work("delete the queue", func() error {
		return changing(n + dead + 1 - int(ofHeavy))(a.DeleteQueue(t.ctx, q.Name(), admin.Run{}))
	})
}

func adminRedrive(t *trial) {
	const n = 100_000
	var grouping, exporting, scripts []time.Duration
	var redriving []cost
	t.rounds(1, func(int) {
		o := newOurs(t)
		o.buryMany(n)
		q := admin.Inspect(o.queue)
		scripts = append(scripts, t.longestCommand(func() {
			grouping = append(grouping, t.timeCall(func() error { return errorOf(q.ErrorGroups(t.ctx, admin.Filter{}, -1)) }))
			exporting = append(exporting, t.timeCall(func() error { return changing(n)(q.Export(t.ctx, admin.Filter{}, io.Discard, admin.Run{})) }))
			m := t.startMeter()
			t.check(changing(n)(q.Redrive(t.ctx, admin.Filter{}, admin.Run{})))
			redriving = append(redriving, m.stop(n))
		}))
	})
	t.note("group all by error", percentile(grouping, 50).Seconds(), "s")
	t.note("export", percentile(exporting, 50).Seconds(), "s")
	t.noteCost("redrive", typical(redriving))
	t.expect("time to redrive", typical(redriving).elapsed.Seconds(), "s", atMost(5))
	t.expect("longest script", millis(percentile(scripts, 50)), "ms", atMost(50))
}

func adminFile(t *trial) {
	n := t.about(1_000_000)
	payload := fmt.Appendf(nil, `{"to":"someone@example.com","template":7,"vars":{"urgent":true,"note":%q}}`, strings.Repeat("x", 25))
	var library, file []cost
	var heaps []float64
	t.rounds(2, func(variant int) {
		o := newOurs(t)
		if o.payload = payload; variant == 0 {
			library = append(library, t.timeFill(o, n))
			return
		}
		var lines []byte
		for i := range n {
			lines = jobfile.Append(lines, new(o.job(i)), nil)
		}
		heaps = append(heaps, t.heapGrowth(func() {
			m := t.startMeter()
			t.check(errorOf(jobfile.Enqueue(t.ctx, o.queue, bytes.NewReader(lines), jobfile.Options{})))
			file = append(file, m.stop(n))
		}))
		if o.unfinished() != int64(n) {
			t.check(errors.New("the queue does not hold the file's jobs"))
		}
	})
	t.noteCost("library", typical(library))
	t.noteCost("file", typical(file))
	t.expect("file over library", speedup(file, library), "×", atLeast(0.5))
	t.note("memory, in the worst round", slices.Max(heaps)/(1<<20), "MiB")
}
