package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
)

const (
	maxTopTenants = 1000
	queuesAtOnce  = 16
)

var (
	storeMetrics catalogue

	upMetric        = storeMetrics.add("up", "1 if this scrape read every shard of every queue.")
	shardUpMetric   = storeMetrics.add("shard_up", "1 if the shard answered this scrape.", "queue", "shard")
	jobsMetric      = storeMetrics.add("jobs", "Jobs in Redis.", "queue", "shard", "state")
	runnableMetric  = storeMetrics.add("runnable_jobs", "Waiting jobs that are not paused, throttled, capped or behind a key.", "queue")
	oldestMetric    = storeMetrics.add("oldest_runnable_seconds", "How long the oldest runnable job has waited.", "queue")
	pausedMetric    = storeMetrics.add("paused", "1 if the queue is paused.", "queue")
	tenantsMetric   = storeMetrics.add("tenants", "Tenants that have jobs.", "queue")
	consumersMetric = storeMetrics.add("consumers", "Live consumer groups.", "queue")
	fleetMetric     = storeMetrics.add("fleet_workers", "Workers of all live consumer groups.", "queue")
	fleetBusyMetric = storeMetrics.add("fleet_busy_workers", "Workers that were doing jobs at their groups' last heartbeats.", "queue")

	totalMetrics = [...]*prometheus.Desc{
		storeMetrics.add("stored_jobs_total", "Jobs stored.", "queue", "shard"),
		storeMetrics.add("succeeded_jobs_total", "Jobs acknowledged.", "queue", "shard"),
		storeMetrics.add("failed_attempts_total", "Attempts that failed.", "queue", "shard"),
		storeMetrics.add("dead_letters_total", "Jobs that became dead letters.", "queue", "shard"),
		storeMetrics.add("recovered_jobs_total", "Jobs taken back from an expired lease.", "queue", "shard"),
	}

	tenantJobsMetric   = storeMetrics.add("tenant_jobs", "Jobs of the tenants with the largest backlogs.", "queue", "tenant", "state")
	tenantOldestMetric = storeMetrics.add("tenant_oldest_wait_seconds", "The oldest wait of those tenants.", "queue", "tenant")
	tenantShareMetric  = storeMetrics.add("tenant_work_ratio", "Those tenants' share of recent worker time.", "queue", "tenant")
)

// StoreOptions configures [NewStoreMetrics]. The zero value works.
type StoreOptions struct {
	// TopTenants is how many of each queue's tenants get series of their own at a scrape: those with the largest
	// backlogs, and never more than 1,000. Finding them reads every tenant that has jobs. The default is none.
	TopTenants int
	// Timeout bounds a scrape, and should be less than Prometheus's own. The default is 8 s.
	Timeout time.Duration
	// Logger receives the reason why something could not be read. The default is [slog.Default].
	Logger *slog.Logger
}

// StoreMetrics is a [prometheus.Collector] of every queue's state in Redis. What cannot be read is left out rather
// than given as zero, and fairshard_up is then 0. Scrapes that overlap share one reading.
type StoreMetrics struct {
	admin   *admin.Admin
	options StoreOptions
	flight  singleflight.Group
	// totals has the queues that were last listed, each by shard. Only the reading in flight uses it.
	totals map[string]map[int]*totals
}

// totals keeps a shard's counters from falling. A failover can take them back a little, which Prometheus would read
// as a restart from zero followed by their whole history at once.
type totals struct{ last, lost [len(totalMetrics)]int64 }

func (t *totals) advance(load *admin.Load) [len(totalMetrics)]int64 {
	now := [...]int64{load.Enqueued, load.Succeeded, load.Failed, load.Buried, load.Recovered}
	for i, n := range now {
		t.lost[i] += max(t.last[i]-n, 0)
		t.last[i], now[i] = n, n+t.lost[i]
	}
	return now
}

// NewStoreMetrics returns a collector to register. It does not close a.
func NewStoreMetrics(a *admin.Admin, options StoreOptions) *StoreMetrics {
	options.TopTenants = min(options.TopTenants, maxTopTenants)
	options.Timeout = cmp.Or(options.Timeout, 8*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &StoreMetrics{admin: a, options: options}
}

// Describe implements [prometheus.Collector].
func (s *StoreMetrics) Describe(descs chan<- *prometheus.Desc) { storeMetrics.describe(descs) }

// Collect implements [prometheus.Collector].
func (s *StoreMetrics) Collect(metrics chan<- prometheus.Metric) {
	shared, _, _ := s.flight.Do("", func() (any, error) {
		out := make(chan prometheus.Metric, 256)
		go func() {
			defer close(out)
			s.read(out)
		}()
		var all []prometheus.Metric
		for metric := range out {
			all = append(all, metric)
		}
		return all, nil
	})
	for _, metric := range shared.([]prometheus.Metric) {
		metrics <- metric
	}
}

var errPartial = errors.New("some shards did not answer")

func (s *StoreMetrics) read(out scrape) {
	ctx, cancel := context.WithTimeout(context.Background(), s.options.Timeout)
	defer cancel()
	listErr := s.list(ctx)
	var queues errgroup.Group
	queues.SetLimit(queuesAtOnce)
	for _, name := range slices.Sorted(maps.Keys(s.totals)) {
		queues.Go(func() error {
			if err := s.readQueue(ctx, out, name); !errors.Is(err, fairshard.ErrNoQueue) {
				return err
			}
			return nil // It was deleted after it was listed.
		})
	}
	err := cmp.Or(listErr, queues.Wait())
	if err != nil {
		s.options.Logger.Warn("metrics are incomplete", "error", err)
	}
	out.flag(upMetric, err == nil)
}

// list brings the set of queues up to date. If it fails, the known ones are still read, in the time that it leaves.
func (s *StoreMetrics) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout/3)
	defer cancel()
	names, err := s.admin.Queues(ctx)
	if err != nil {
		return err
	}
	listed := make(map[string]map[int]*totals, len(names))
	for _, name := range names {
		if listed[name] = s.totals[name]; listed[name] == nil {
			listed[name] = map[int]*totals{}
		}
	}
	s.totals = listed
	return nil
}

func (s *StoreMetrics) readQueue(ctx context.Context, out scrape, name string) error {
	q, err := s.admin.Queue(ctx, name)
	if err != nil {
		return err
	}
	queue := label(name)
	view, err := q.Overview(ctx)
	if err != nil {
		for shard := range q.Shards() {
			out.flag(shardUpMetric, false, queue, strconv.Itoa(shard))
		}
		return err
	}
	for i := range view.Shards {
		out.shard(queue, &view.Shards[i], s.totals[name])
	}
	out.gauge(runnableMetric, float64(view.Runnable), queue)
	out.gauge(oldestMetric, float64(view.OldestRunnable), queue)
	out.gauge(tenantsMetric, float64(view.Tenants), queue)
	out.flag(pausedMetric, view.Pause.Paused, queue)
	if !view.ConsumersUnknown {
		out.gauge(consumersMetric, float64(len(view.Consumers)), queue)
		out.gauge(fleetMetric, float64(view.Workers), queue)
		out.gauge(fleetBusyMetric, float64(view.Busy), queue)
	}
	if s.options.TopTenants > 0 {
		tenants, err := q.Tenants(ctx, admin.ByBacklog, s.options.TopTenants)
		if err != nil {
			return err
		}
		for _, t := range tenants.Top {
			out.states(tenantJobsMetric, fairshard.Stats{Waiting: t.Waiting, Running: t.Running, Scheduled: t.Scheduled, Dead: t.Dead}, queue, label(t.Tenant))
			out.gauge(tenantOldestMetric, float64(t.OldestWait), queue, label(t.Tenant))
			out.gauge(tenantShareMetric, t.Share, queue, label(t.Tenant))
		}
	}
	if len(view.Missing) > 0 || view.ConsumersUnknown {
		return fmt.Errorf("queue %q: %w", name, errPartial)
	}
	return nil
}

func (s scrape) shard(queue string, load *admin.ShardLoad, kept map[int]*totals) {
	shard := strconv.Itoa(load.Shard)
	if s.flag(shardUpMetric, load.Error == "", queue, shard); load.Error != "" {
		return
	}
	s.states(jobsMetric, fairshard.Stats{Waiting: load.Waiting, Running: load.Running, Scheduled: load.Scheduled, Dead: load.Dead}, queue, shard)
	if kept[load.Shard] == nil {
		kept[load.Shard] = &totals{}
	}
	for i, total := range kept[load.Shard].advance(&load.Load) {
		s.counter(totalMetrics[i], float64(total), queue, shard)
	}
}

func (s scrape) states(desc *prometheus.Desc, jobs fairshard.Stats, queue, part string) {
	s.gauge(desc, float64(jobs.Waiting), queue, part, "waiting")
	s.gauge(desc, float64(jobs.Running), queue, part, "running")
	s.gauge(desc, float64(jobs.Scheduled), queue, part, "scheduled")
	s.gauge(desc, float64(jobs.Dead), queue, part, "dead")
}
