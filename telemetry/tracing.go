package telemetry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

const (
	tenantKey       = attribute.Key("fairshard.tenant")
	kindKey         = attribute.Key("fairshard.kind")
	attemptKey      = attribute.Key("fairshard.attempt")
	waitedKey       = attribute.Key("fairshard.waited_seconds")
	duplicateKey    = attribute.Key("fairshard.duplicate")
	unreplicatedKey = attribute.Key("fairshard.unreplicated")
)

// Tracing makes a span for each enqueue, and a child of it for each attempt at its jobs, in whichever process that
// runs. The trace travels in the jobs' headers.
type Tracing struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// NewTracing returns a Tracing. A nil provider means the global one, and a nil propagator W3C Trace Context, without
// baggage.
func NewTracing(provider trace.TracerProvider, propagator propagation.TextMapPropagator) *Tracing {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	if propagator == nil {
		propagator = propagation.TraceContext{}
	}
	tracer := provider.Tracer("github.com/fairshard/fairshard/telemetry", trace.WithSchemaURL(semconv.SchemaURL))
	return &Tracing{tracer: tracer, propagator: propagator}
}

func (t *Tracing) start(ctx context.Context, kind trace.SpanKind, operation attribute.KeyValue, queue string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	name := operation.Value.AsString()
	return t.tracer.Start(ctx, name+" "+queue, append(options, trace.WithSpanKind(kind), trace.WithAttributes(
		semconv.MessagingSystemKey.String("fairshard"), semconv.MessagingDestinationName(queue),
		semconv.MessagingOperationName(name), operation,
	))...)
}

// OnEnqueue traces enqueues, with one span for a batch. It is for [fairshard.Options.Hooks]. A job that already has
// a trace in its headers keeps it.
func (t *Tracing) OnEnqueue(ctx context.Context, queue string, jobs []fairshard.Job) (map[string]string, func([]fairshard.Receipt)) {
	ctx, span := t.start(ctx, trace.SpanKindProducer, semconv.MessagingOperationTypeSend, queue)
	headers := propagation.MapCarrier{}
	t.propagator.Inject(ctx, headers)
	return headers, func(receipts []fairshard.Receipt) {
		defer span.End()
		if !span.IsRecording() {
			return
		}
		if len(jobs) == 1 {
			span.SetAttributes(jobAttributes(receipts[0].ID, jobs[0].Tenant, jobs[0].Kind)...)
			span.SetAttributes(duplicateKey.Bool(receipts[0].Duplicate))
		} else {
			span.SetAttributes(semconv.MessagingBatchMessageCount(len(jobs)))
		}
		span.SetAttributes(unreplicatedKey.Bool(slices.ContainsFunc(receipts, func(r fairshard.Receipt) bool { return r.Unreplicated })))
		if i := slices.IndexFunc(receipts, func(r fairshard.Receipt) bool { return r.Err != nil }); i >= 0 {
			fail(span, receipts[i].Err)
		}
	}
}

// Wrap returns a handler that runs next inside a span. Any failure but a snooze marks the span as an error.
func (t *Tracing) Wrap(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, job *consumer.Job) error {
		// A span that was open when the group started is no parent of its jobs.
		ctx = t.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), propagation.MapCarrier(job.Headers))
		ctx, span := t.start(ctx, trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess, job.Queue)
		if span.IsRecording() {
			span.SetAttributes(append(jobAttributes(job.ID, job.Tenant, job.Kind),
				attemptKey.Int(job.Attempt), waitedKey.Float64(job.Waited.Seconds()))...)
		}
		returned := false
		defer func() {
			if !returned {
				span.SetStatus(codes.Error, "the handler panicked")
			}
			span.End()
		}()
		err := next(ctx, job)
		if returned = true; err != nil && !consumer.IsSnooze(err) {
			fail(span, err)
		}
		return err
	}
}

func jobAttributes(id, tenant, kind string) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.MessagingMessageID(id), tenantKey.String(label(tenant)), kindKey.String(label(kind))}
}

// fail keeps the text valid, since an exporter refuses a whole batch of spans for one string that is not.
func fail(span trace.Span, err error) {
	span.SetStatus(codes.Error, strings.ToValidUTF8(fmt.Sprint(err), "\uFFFD"))
}
