package telemetry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// What became of a job that was enqueued.
const (
	accepted = iota
	duplicate
	refused
	unknown
)

var results = [...]string{accepted: "accepted", duplicate: "duplicate", refused: "refused", unknown: "unknown"}

var (
	processMetrics catalogue

	enqueuesMetric     = processMetrics.add("enqueues_total", "Jobs that this process tried to enqueue.", "queue", "result")
	unreplicatedMetric = processMetrics.add("unreplicated_enqueues_total", "Jobs accepted with no replica's confirmation.", "queue")
	workersMetric      = processMetrics.add("workers", "Workers of this process's running groups.", "queue")
	busyMetric         = processMetrics.add("busy_workers", "Workers of this process that are doing jobs.", "queue")
	healthyMetric      = processMetrics.add("group_healthy", "1 if this process's groups are running and reach every shard.", "queue")
	queueAttempts      = processMetrics.addAttempts("", "queue")
	tenantAttempts     = processMetrics.addAttempts("tenant_", "queue", "tenant")
)

// Metrics is a [prometheus.Collector] of what this process enqueues and runs, on any number of queues. It never
// calls Redis, and is safe for concurrent use.
type Metrics struct {
	tenants []string

	mu      sync.Mutex
	watched map[*consumer.Group]string
	// queues is replaced, never changed, so that counting a job takes no shared lock.
	queues atomic.Pointer[map[string]*queueCounts]
}

type queueCounts struct {
	// consuming is set once there is any sign of a consumer, which spares a producer the attempts' series.
	consuming    atomic.Bool
	attempts     *tally
	tenants      map[string]*tally
	enqueues     [len(results)]atomic.Uint64
	unreplicated atomic.Uint64
}

// NewMetrics returns a collector to register. The tenants named, and no others, also get series of their own.
func NewMetrics(tenants ...string) *Metrics {
	m := &Metrics{tenants: slices.Clone(tenants), watched: map[*consumer.Group]string{}}
	m.queues.Store(&map[string]*queueCounts{})
	return m
}

func (m *Metrics) counts(queue string) *queueCounts {
	if counts := (*m.queues.Load())[queue]; counts != nil {
		return counts
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	queues := maps.Clone(*m.queues.Load())
	if queues[queue] == nil {
		counts := &queueCounts{attempts: newTally(), tenants: map[string]*tally{}}
		for _, name := range m.tenants {
			counts.tenants[name] = newTally()
		}
		queues[queue] = counts
		m.queues.Store(&queues)
	}
	return queues[queue]
}

// Observe counts an attempt. It is for [consumer.Options.Observe].
func (m *Metrics) Observe(event consumer.Event) {
	counts := m.counts(event.Job.Queue)
	if !counts.consuming.Load() {
		counts.consuming.Store(true)
	}
	counts.attempts.observe(&event)
	if own := counts.tenants[event.Job.Tenant]; own != nil {
		own.observe(&event)
	}
}

// OnEnqueue counts enqueues. It is for [fairshard.Options.Hooks].
func (m *Metrics) OnEnqueue(_ context.Context, queue string, _ []fairshard.Job) (map[string]string, func([]fairshard.Receipt)) {
	return nil, m.counts(queue).addReceipts
}

func (c *queueCounts) addReceipts(receipts []fairshard.Receipt) {
	var byResult [len(results)]uint64
	var unreplicated uint64
	for i := range receipts {
		switch receipt := &receipts[i]; {
		case receipt.Err == nil && receipt.Duplicate:
			byResult[duplicate]++
		case receipt.Err == nil:
			if byResult[accepted]++; receipt.Unreplicated {
				unreplicated++
			}
		case errors.Is(receipt.Err, fairshard.ErrUnknown):
			byResult[unknown]++
		default:
			byResult[refused]++
		}
	}
	for result, n := range byResult {
		if n > 0 {
			c.enqueues[result].Add(n)
		}
	}
	if unreplicated > 0 {
		c.unreplicated.Add(unreplicated)
	}
}

// Watch reports a group's workers and health under a queue's name, for as long as m lasts. Groups watched under one
// name are added up. A group that serves several queues has one pool of workers, and counts under the last name given.
func (m *Metrics) Watch(queue string, group *consumer.Group) {
	m.counts(queue).consuming.Store(true)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watched[group] = queue
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) { processMetrics.describe(descs) }

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	out := scrape(metrics)
	for name, counts := range *m.queues.Load() {
		queue := label(name)
		for i, result := range results {
			out.counter(enqueuesMetric, float64(counts.enqueues[i].Load()), queue, result)
		}
		out.counter(unreplicatedMetric, float64(counts.unreplicated.Load()), queue)
		if !counts.consuming.Load() {
			continue
		}
		queueAttempts.collect(out, counts.attempts, queue)
		for tenant, own := range counts.tenants {
			tenantAttempts.collect(out, own, queue, label(tenant))
		}
	}
	for name, health := range m.healthByQueue() {
		out.gauge(workersMetric, float64(health.Concurrency), label(name))
		out.gauge(busyMetric, float64(health.Busy), label(name))
		out.flag(healthyMetric, health.Err == nil, label(name))
	}
}

func (m *Metrics) healthByQueue() map[string]consumer.Health {
	m.mu.Lock()
	watched := maps.Clone(m.watched)
	m.mu.Unlock()
	sums := map[string]consumer.Health{}
	for group, queue := range watched {
		health, sum := group.Health(), sums[queue]
		if sum.Err = errors.Join(sum.Err, health.Err); health.Running {
			sum.Busy, sum.Concurrency = sum.Busy+health.Busy, sum.Concurrency+health.Concurrency
		}
		sums[queue] = sum
	}
	return sums
}
