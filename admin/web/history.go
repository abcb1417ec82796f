package web

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard/admin"
)

const (
	historySpan = 20 * time.Minute
	watchPeriod = 5 * time.Second
	// Samples closer than minStep would give noisy rates. A step over maxStep is a gap in the charts.
	minStep = 1500 * time.Millisecond
	maxStep = 30 * time.Second
)

// point is a queue at one moment. Its rates are in jobs a second since the point before, and its wait is in seconds.
// What is not known is NaN.
type point struct {
	at                           time.Time
	afterGap                     bool
	enqueued, succeeded, failed  float64
	waiting, runnable, scheduled float64
	wait                         float64
}

// history is what the charts show. It is kept in memory, from the overviews that this handler has read.
type history struct {
	mu     sync.Mutex
	trails map[string]trail
}

// trail is one queue's points, of which there is at least one, and its shards at the last.
type trail struct {
	points []point
	shards []admin.ShardLoad
}

func (t trail) last() point { return t.points[len(t.points)-1] }

func (h *history) record(o admin.Overview, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t, known := h.trails[o.Queue]
	step := historySpan
	if known {
		step = now.Sub(t.last().at)
	} else {
		// Making room for a queue is the time to forget those that are gone.
		maps.DeleteFunc(h.trails, func(_ string, t trail) bool { return now.Sub(t.last().at) > historySpan })
	}
	if step < minStep {
		return
	}
	p := point{
		at: now, afterGap: step > maxStep || len(t.shards) != len(o.Shards),
		waiting: float64(o.Waiting), runnable: float64(o.Runnable), scheduled: float64(o.Scheduled), wait: float64(o.OldestRunnable),
	}
	if len(o.Missing) > 0 {
		// Without the silent shards, the backlog would seem to have drained.
		p.waiting, p.runnable, p.scheduled, p.wait = math.NaN(), math.NaN(), math.NaN(), math.NaN()
	}
	if p.afterGap {
		p.enqueued, p.succeeded, p.failed = math.NaN(), math.NaN(), math.NaN()
	} else {
		// A counter goes back after a failover that lost writes, and a silent shard's is zero.
		rate := func(before, after int64) float64 { return float64(max(0, after-before)) / step.Seconds() }
		for i, after := range o.Shards {
			if before := t.shards[i]; before.Error == "" && after.Error == "" {
				p.enqueued += rate(before.Enqueued, after.Enqueued)
				p.succeeded += rate(before.Succeeded, after.Succeeded)
				p.failed += rate(before.Failed, after.Failed)
			}
		}
	}
	if h.trails == nil {
		h.trails = map[string]trail{}
	}
	recent := slices.DeleteFunc(t.points, func(old point) bool { return now.Sub(old.at) > historySpan })
	h.trails[o.Queue] = trail{append(recent, p), o.Shards}
}

func (h *history) points(queue string) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.trails[queue].points)
}

// observe reads a queue's overview, and adds it to the history.
func (h *Handler) observe(ctx context.Context, q *admin.Queue) (admin.Overview, error) {
	o, err := q.Overview(ctx)
	if err == nil {
		h.history.record(o, time.Now())
	}
	return o, err
}

// Watch samples every queue each 5 s until ctx ends, so that the charts show the last 20 minutes as soon as a page
// is opened. Without it they fill only while one is open. [Handler.Serve] runs it.
func (h *Handler) Watch(ctx context.Context) {
	ticks := time.NewTicker(watchPeriod)
	defer ticks.Stop()
	for {
		// A failure shows as a gap in the charts.
		if names, err := h.admin.Queues(ctx); err == nil {
			h.survey(ctx, names)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
	}
}
