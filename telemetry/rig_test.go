package telemetry_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

var quiet = slog.New(slog.DiscardHandler)

// awkwardNames has pairs that careless escaping would give one label.
var awkwardNames = []string{"", `""`, "\xff", "\xfe", `\xff`, `"\xff"`, "\uFFFD", "a\nb", `a\nb`, `"} 1`, "\x1b[2J", "<b>", "müller"}

type rig struct {
	*testing.T
	server *miniredis.Miniredis
	rdb    *redis.Client
	q      *fairshard.Queue
}

func newRig(t *testing.T, hooks ...fairshard.EnqueueHook) *rig {
	t.Helper()
	r := &rig{T: t, server: miniredis.RunT(t)}
	r.rdb = redis.NewClient(&redis.Options{Addr: r.server.Addr()})
	var err error
	r.q, err = fairshard.Open(t.Context(), r.rdb, "email", fairshard.Options{Shards: 1, Hooks: hooks})
	r.must(err)
	t.Cleanup(func() { _ = errors.Join(r.q.Close(), r.rdb.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) enqueue(jobs ...fairshard.Job) {
	r.Helper()
	_, err := r.q.EnqueueBatch(r.Context(), jobs)
	r.must(err)
}

func (r *rig) group(handler consumer.Handler, options consumer.Options) *consumer.Group {
	r.Helper()
	options.Logger = quiet
	group, err := consumer.New(r.q, handler, options)
	r.must(err)
	return group
}

// start runs a group until the test ends, or stop is called.
func (r *rig) start(group *consumer.Group) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := group.Run(ctx); err != nil {
			r.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.Cleanup(stop)
	return stop
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// byKind is a handler that ends each job as its kind says.
func byKind(ctx context.Context, job *consumer.Job) error {
	switch job.Kind {
	case "retry":
		return consumer.Retry(time.Hour, errors.New("not \xff yet"))
	case "snooze":
		return consumer.Snooze(time.Hour)
	case "drop":
		return consumer.Drop(nil)
	case "dead":
		return consumer.DeadLetter(nil)
	case "panic":
		panic("oops")
	case "hang":
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func get(handler http.Handler) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response
}

// samples are the lines of a scrape, without the "fairshard_" that starts each.
type samples map[string]float64

func scrape(t *testing.T, collector prometheus.Collector) samples {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	response := get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	text := response.Body.String()
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); response.Code != http.StatusOK || err != nil || len(problems) > 0 {
		t.Fatalf("the scrape has status %d, error %v and problems %v:\n%s", response.Code, err, problems, text)
	}
	all := samples{}
	for line := range strings.Lines(text) {
		if line, ok := strings.CutPrefix(strings.TrimSpace(line), "fairshard_"); ok {
			cut := strings.LastIndex(line, " ")
			all[line[:cut]], _ = strconv.ParseFloat(line[cut+1:], 64) // The linter has parsed it.
		}
	}
	return all
}

func (s samples) expect(t *testing.T, want samples) {
	t.Helper()
	for series, value := range want {
		if got, ok := s[series]; !ok || got != value {
			t.Errorf("%s is %v (present: %t), want %v", series, got, ok, value)
		}
	}
}

func (s samples) containing(part string) samples {
	some := maps.Clone(s)
	maps.DeleteFunc(some, func(series string, _ float64) bool { return !strings.Contains(series, part) })
	return some
}
