package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/telemetry"
)

func init() {
	register("telemetry/overhead", `The fill and drain of core/throughput: plain; with Metrics, scraped every second;
		the same with every tenant named; and with Tracing, on an SDK that records every span and exports none. Medians of
		interleaved rounds.`, telemetryOverhead)
}

// watched is fairshard with telemetry.
type watched struct {
	*ours
	metrics *telemetry.Metrics
	tracing *telemetry.Tracing
}

func (w *watched) consume(handle func()) func() {
	options := consumer.Options{Concurrency: w.workers}
	handler := consumer.Handler(func(context.Context, *consumer.Job) error {
		handle()
		return nil
	})
	if w.metrics != nil {
		options.Observe = w.metrics.Observe
	}
	if w.tracing != nil {
		handler = w.tracing.Wrap(handler)
	}
	group, err := consumer.New(w.queue, handler, options)
	w.t.check(err)
	ctx, cancel := context.WithCancel(w.t.ctx)
	var running sync.WaitGroup
	running.Go(func() { w.t.check(group.Run(ctx)) })
	if w.metrics != nil {
		w.metrics.Watch(w.queue.Name(), group)
		scrape := w.t.scraper(w.metrics)
		running.Go(func() {
			for ; ctx.Err() == nil; pause(ctx, time.Second) {
				scrape()
			}
		})
	}
	return func() { cancel(); running.Wait() }
}

// scraper returns a function that does the work of one scrape.
func (t *trial) scraper(collector prometheus.Collector) func() {
	registry := prometheus.NewRegistry()
	t.check(registry.Register(collector))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return func() {
		response := httptest.NewRecorder()
		if handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil)); response.Code != http.StatusOK {
			t.check(errors.New(response.Body.String()))
		}
	}
}

func telemetryOverhead(t *trial) {
	const plain, metrics, tenants, traces = 0, 1, 2, 3
	names := [...]string{plain: "plain", metrics: "metrics", tenants: "metrics by tenant", traces: "traces"}
	var races [len(names)]race
	t.rounds(len(names), func(variant int) {
		w := &watched{ours: newOurs(t)}
		var hooks []fairshard.EnqueueHook
		switch variant {
		case metrics:
			w.metrics = telemetry.NewMetrics()
			hooks = append(hooks, w.metrics.OnEnqueue)
		case tenants:
			w.metrics = telemetry.NewMetrics(w.tenants...)
			hooks = append(hooks, w.metrics.OnEnqueue)
		case traces:
			w.tracing = telemetry.NewTracing(sdk.NewTracerProvider(), nil)
			hooks = append(hooks, w.tracing.OnEnqueue)
		}
		w.queue = t.open(t.client(), w.queue.Name(), fairshard.Options{Hooks: hooks})
		races[variant].run(t, w, t.about(entrants[byOurs].backlog))
	})
	t.noteCost("drain, plain", typical(races[plain].drain))
	for variant := metrics; variant < len(names); variant++ {
		name := names[variant]
		t.noteCost("drain, "+name, typical(races[variant].drain))
		if lost := 100 * (1 - speedup(races[variant].drain, races[plain].drain)); variant == metrics {
			t.expect("drain rate lost to "+name, lost, "%", atMost(10))
		} else {
			t.note("drain rate lost to "+name, lost, "%")
		}
		t.note("batch enqueue rate lost to "+name, 100*(1-speedup(races[variant].fill, races[plain].fill)), "%")
	}
}
