package telemetry_test

import (
	"context"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/telemetry"
)

func newTracing() (*telemetry.Tracing, trace.Tracer, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	return telemetry.NewTracing(provider, nil), provider.Tracer("test"), recorder
}

func TestATraceRunsFromTheRequestIntoTheHandler(t *testing.T) {
	tracing, tracer, recorder := newTracing()
	r := newRig(t, tracing.OnEnqueue)
	ctx, request := tracer.Start(t.Context(), "request")
	receipt, err := r.q.Enqueue(ctx, fairshard.Job{Tenant: "acme"})
	r.must(err)
	r.must(r.group(tracing.Wrap(func(ctx context.Context, _ *consumer.Job) error {
		_, span := tracer.Start(ctx, "inner")
		span.End()
		return nil
	}), consumer.Options{}).RunUntilIdle(t.Context()))

	parent := request.SpanContext()
	for _, name := range []string{"send email", "process email", "inner"} {
		i := slices.IndexFunc(recorder.Ended(), func(s sdk.ReadOnlySpan) bool { return s.Name() == name })
		if i < 0 {
			t.Fatalf("there is no span %q", name)
		}
		span := recorder.Ended()[i]
		if span.Parent().SpanID() != parent.SpanID() || span.SpanContext().TraceID() != parent.TraceID() {
			t.Errorf("span %q has the wrong parent", name)
		}
		for _, want := range []attribute.KeyValue{attribute.String("messaging.message.id", receipt.ID), attribute.String("fairshard.tenant", "acme")} {
			if name != "inner" && !slices.Contains(span.Attributes(), want) {
				t.Errorf("span %q lacks %v", name, want)
			}
		}
		parent = span.SpanContext()
	}
}

func TestOnlyFailuresMarkASpan(t *testing.T) {
	tracing, _, recorder := newTracing()
	r := newRig(t, tracing.OnEnqueue)
	_, _ = r.q.EnqueueBatch(t.Context(), []fairshard.Job{{Kind: "ok"}, {Kind: "snooze"}, {Kind: "retry"}, {Kind: "panic"}, {Priority: 9}})
	options := consumer.Options{Backoff: func(*consumer.Job, error) time.Duration { return time.Hour }}
	r.must(r.group(tracing.Wrap(byKind), options).RunUntilIdle(t.Context()))

	spans := recorder.Ended()
	if len(spans) != 5 || spans[0].Status().Code != codes.Error {
		t.Fatalf("want a failed span for the batch and 4 more, got %d: %v", len(spans), spans)
	}
	for _, span := range spans[1:] {
		attributes := attribute.NewSet(span.Attributes()...)
		value, _ := attributes.Value("fairshard.kind")
		kind, status := value.AsString(), span.Status()
		if (status.Code == codes.Error) != (kind == "retry" || kind == "panic") || !utf8.ValidString(status.Description) {
			t.Errorf("the span of %q has status %+v", kind, status)
		}
		if span.Parent().SpanID() != spans[0].SpanContext().SpanID() {
			t.Errorf("the span of %q is not a child of the batch's", kind)
		}
	}
}

func TestAJobWithNoValidTraceStartsItsOwn(t *testing.T) {
	tracing, tracer, recorder := newTracing()
	r := newRig(t)
	r.enqueue(fairshard.Job{}, fairshard.Job{Headers: map[string]string{"traceparent": "nonsense"}})
	ctx, _ := tracer.Start(t.Context(), "main")
	r.must(r.group(tracing.Wrap(byKind), consumer.Options{}).RunUntilIdle(ctx))
	if spans := recorder.Ended(); len(spans) != 2 || spans[0].Parent().IsValid() || spans[1].Parent().IsValid() {
		t.Errorf("want two spans with no parent, got %v", spans)
	}
}
