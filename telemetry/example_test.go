package telemetry_test

import (
	"context"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/telemetry"
)

func Example() {
	ctx, rdb := context.Background(), redis.NewClient(&redis.Options{})
	handle := func(context.Context, *consumer.Job) error { return nil }

	metrics, tracing := telemetry.NewMetrics(), telemetry.NewTracing(nil, nil)
	prometheus.MustRegister(metrics)

	q, err := fairshard.Open(ctx, rdb, "email", fairshard.Options{
		Hooks: []fairshard.EnqueueHook{metrics.OnEnqueue, tracing.OnEnqueue},
	})
	if err != nil {
		log.Fatal(err)
	}
	group, err := consumer.New(q, tracing.Wrap(handle), consumer.Options{Observe: metrics.Observe})
	if err != nil {
		log.Fatal(err)
	}
	metrics.Watch(q.Name(), group)

	http.Handle("GET /metrics", promhttp.Handler())
	http.Handle("GET /healthz", telemetry.Liveness(group))
	http.Handle("GET /readyz", telemetry.Readiness(group))
	go func() { log.Fatal(http.ListenAndServe("localhost:9090", nil)) }()

	if err := group.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
