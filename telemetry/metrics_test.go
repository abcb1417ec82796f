package telemetry_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/telemetry"
)

func attempt(tenant string, waited, took time.Duration) consumer.Event {
	return consumer.Event{Job: &consumer.Job{Queue: "email", Tenant: tenant, Waited: waited}, Outcome: consumer.Succeeded, Took: took}
}

func TestEachOutcomeAndWorkerIsCounted(t *testing.T) {
	r, m := newRig(t), telemetry.NewMetrics()
	for _, kind := range []string{"", "", "retry", "snooze", "drop", "dead", "hang"} {
		r.enqueue(fairshard.Job{Tenant: kind, Kind: kind})
	}
	group := r.group(byKind, consumer.Options{Concurrency: 4, Observe: m.Observe, ShutdownGrace: time.Millisecond})
	m.Watch("email", group)
	scrape(t, m).expect(t, samples{`attempts_total{outcome="dead",queue="email"}`: 0, `group_healthy{queue="email"}`: 0})

	stop := r.start(group)
	r.await("all but the job that hangs", func() bool {
		now := scrape(t, m)
		return now[`run_seconds_count{queue="email"}`] == 6 && now[`busy_workers{queue="email"}`] == 1
	})
	scrape(t, m).expect(t, samples{`workers{queue="email"}`: 4, `group_healthy{queue="email"}`: 1})
	stop()
	r.await("the interruption", func() bool { return scrape(t, m)[`run_seconds_count{queue="email"}`] == 7 })
	want := samples{`workers{queue="email"}`: 0, `wait_seconds_count{queue="email"}`: 7}
	for outcome, n := range (samples{"succeeded": 2, "retried": 1, "snoozed": 1, "dropped": 1, "dead": 1, "interrupted": 1}) {
		want[fmt.Sprintf(`attempts_total{outcome=%q,queue="email"}`, outcome)] = n
	}
	scrape(t, m).expect(t, want)
}

func TestTimesFallInTheirBuckets(t *testing.T) {
	m := telemetry.NewMetrics()
	m.Observe(attempt("", time.Second, 0))
	m.Observe(attempt("", 2*time.Second, time.Millisecond+1))
	m.Observe(attempt("", 24*time.Hour, 0))
	scrape(t, m).expect(t, samples{
		`wait_seconds_bucket{queue="email",le="0.5"}`: 0, `wait_seconds_bucket{queue="email",le="1"}`: 1,
		`wait_seconds_bucket{queue="email",le="21600"}`: 2, `wait_seconds_bucket{queue="email",le="+Inf"}`: 3,
		`wait_seconds_sum{queue="email"}`: 86403, `run_seconds_bucket{queue="email",le="0.001"}`: 2,
		`run_seconds_bucket{queue="email",le="0.0025"}`: 3,
	})
}

func TestNoAttemptIsLostToRacesOrCollections(t *testing.T) {
	m := telemetry.NewMetrics()
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for range 5000 {
				m.Observe(attempt("", 0, 0))
			}
		})
	}
	for range 3 {
		runtime.GC()
		scrape(t, m)
	}
	workers.Wait()
	scrape(t, m).expect(t, samples{`attempts_total{outcome="succeeded",queue="email"}`: 80_000})
}

func TestOnlyNamedTenantsHaveSeriesWhateverTheirNames(t *testing.T) {
	plain, named := telemetry.NewMetrics(), telemetry.NewMetrics(awkwardNames...)
	for _, m := range []*telemetry.Metrics{plain, named} {
		for i, name := range awkwardNames {
			m.Observe(attempt(name, 0, 0))
			m.Observe(attempt(fmt.Sprint("unnamed", i), 0, 0))
		}
	}
	if got := scrape(t, plain).containing("tenant"); len(got) > 0 {
		t.Errorf("by default there are tenants' series: %v", got)
	}
	got := scrape(t, named).containing(`tenant_attempts_total{outcome="succeeded"`)
	if len(got) != len(awkwardNames) || len(got.containing(`tenant="müller"`)) != 1 {
		t.Errorf("want a series for each of %d tenants, got %v", len(awkwardNames), got)
	}
	for series, n := range got {
		if n != 1 || strings.Contains(series, "\x1b") || strings.Contains(series, `tenant=""`) {
			t.Errorf("%q is %v", series, n)
		}
	}
}

func TestEnqueuesAreCountedByResult(t *testing.T) {
	m := telemetry.NewMetrics()
	r := newRig(t, m.OnEnqueue)
	_, err := r.q.Enqueue(t.Context(), fairshard.Job{ID: "a"})
	r.must(err)
	if _, err := r.q.EnqueueBatch(t.Context(), []fairshard.Job{{}, {ID: "a"}, {Priority: 9}}); err == nil {
		t.Error("a bad job was accepted")
	}
	_, done := m.OnEnqueue(t.Context(), "email", nil)
	done([]fairshard.Receipt{{ID: "replicated"}, {Err: fmt.Errorf("%w: %w", fairshard.ErrUnavailable, fairshard.ErrUnknown)}})
	got := scrape(t, m)
	got.expect(t, samples{
		`enqueues_total{queue="email",result="accepted"}`: 3, `enqueues_total{queue="email",result="duplicate"}`: 1,
		`enqueues_total{queue="email",result="refused"}`: 1, `enqueues_total{queue="email",result="unknown"}`: 1,
		`unreplicated_enqueues_total{queue="email"}`: 2,
	})
	if len(got) != 5 {
		t.Errorf("a producer has other series too: %v", got)
	}
}

func TestAnOutageFailsReadinessButNotLiveness(t *testing.T) {
	r := newRig(t)
	group := r.group(byKind, consumer.Options{Lease: time.Second, ShutdownGrace: time.Millisecond})
	answers := func(live, ready int) func() bool {
		return func() bool {
			return get(telemetry.Liveness(group)).Code == live && get(telemetry.Readiness(group)).Code == ready
		}
	}
	const down = http.StatusServiceUnavailable
	r.await("both to fail before the start", answers(down, down))
	stop := r.start(group)
	r.await("both to pass", answers(http.StatusOK, http.StatusOK))
	r.server.SetError("LOADING Redis is loading the dataset in memory")
	r.await("only readiness to fail", answers(http.StatusOK, down))
	if reason := get(telemetry.Readiness(group)).Body.String(); !strings.Contains(reason, "shard 0") {
		t.Errorf("the reason is %q", reason)
	}
	r.server.SetError("")
	r.await("both to pass again", answers(http.StatusOK, http.StatusOK))
	stop()
	r.await("both to fail after the stop", answers(down, down))
}

func BenchmarkObserve(b *testing.B) {
	m := telemetry.NewMetrics()
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for event := attempt("acme", 3*time.Second, time.Microsecond); pb.Next(); {
			m.Observe(event)
		}
	})
}
