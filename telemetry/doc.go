// Package telemetry reports on queues to Prometheus, OpenTelemetry and health probes. Only programs that import it
// link those libraries.
//
//   - [Metrics] counts what this process enqueues and runs. Register it in every producer and consumer.
//   - [StoreMetrics] reads what is in Redis at each scrape. One process is enough; "fairshard serve" is one.
//   - [Tracing] carries a trace from an enqueue to its handler.
//   - [Liveness] and [Readiness] answer probes.
//
// # Invariants
//
//   - The number of series never grows with the number of tenants.
//   - Any name is safe as a label, and different names give different labels.
//   - Trouble with Redis fails neither a scrape nor a liveness probe.
package telemetry
