package telemetry

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairshard/fairshard/consumer"
)

var outcomes = [...]consumer.Outcome{
	consumer.Succeeded, consumer.Retried, consumer.Snoozed, consumer.Dropped, consumer.Dead, consumer.Interrupted,
}

// bounds are the upper limits of the histograms' buckets.
var bounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute, time.Hour, 6 * time.Hour,
}

type histogram struct {
	counts  [len(bounds) + 1]uint64 // The last is for times past every bound.
	seconds float64
}

func (h *histogram) observe(d time.Duration) {
	bucket := 0
	for bucket < len(bounds) && d > bounds[bucket] {
		bucket++
	}
	h.counts[bucket]++
	h.seconds += float64(d) * 1e-9
}

func (h *histogram) add(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.seconds += other.seconds
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	buckets, count := make(map[float64]uint64, len(bounds)), uint64(0)
	for i, bound := range bounds {
		count += h.counts[i]
		buckets[bound.Seconds()] = count
	}
	return prometheus.MustNewConstHistogram(desc, count+h.counts[len(bounds)], h.seconds, buckets, labels...)
}

// attempts is what is known of some attempts that have ended.
type attempts struct {
	byOutcome [len(outcomes)]uint64
	wait, run histogram
}

// tally counts attempts from many goroutines. Prometheus's own histograms are shared by all cores, and two of them
// with a counter cost a large part of a quick job, so a tally has a stripe for each core and adds them up when read.
type tally struct {
	stripes []stripe
	// nearby remembers which stripe each core used last. The counts are not in it, since a pool may drop its items.
	nearby sync.Pool
	next   atomic.Uint32
}

type stripe struct {
	sync.Mutex
	attempts
}

func newTally() *tally {
	t := &tally{stripes: make([]stripe, runtime.GOMAXPROCS(0))}
	t.nearby.New = func() any { return &t.stripes[t.next.Add(1)%uint32(len(t.stripes))] }
	return t
}

func (t *tally) observe(event *consumer.Event) {
	outcome := slices.Index(outcomes[:], event.Outcome)
	s := t.nearby.Get().(*stripe)
	if !s.TryLock() {
		s = t.nearby.New().(*stripe) // Another core has this one too.
		s.Lock()
	}
	if outcome >= 0 {
		s.byOutcome[outcome]++
	}
	s.wait.observe(event.Job.Waited)
	s.run.observe(event.Took)
	s.Unlock()
	t.nearby.Put(s)
}

func (t *tally) sum() (total attempts) {
	for i := range t.stripes {
		s := &t.stripes[i]
		s.Lock()
		for outcome, n := range s.byOutcome {
			total.byOutcome[outcome] += n
		}
		total.wait.add(&s.wait)
		total.run.add(&s.run)
		s.Unlock()
	}
	return total
}

// attemptMetrics names the series that a tally is exported as.
type attemptMetrics struct{ outcomes, wait, run *prometheus.Desc }

func (c *catalogue) addAttempts(prefix string, labels ...string) attemptMetrics {
	return attemptMetrics{
		outcomes: c.add(prefix+"attempts_total", "Attempts that ended in this process.", append([]string{"outcome"}, labels...)...),
		wait:     c.add(prefix+"wait_seconds", "How long jobs had been due when their attempts started.", labels...),
		run:      c.add(prefix+"run_seconds", "How long handlers took.", labels...),
	}
}

func (m attemptMetrics) collect(out scrape, t *tally, labels ...string) {
	total := t.sum()
	for i, outcome := range outcomes {
		out.counter(m.outcomes, float64(total.byOutcome[i]), append([]string{string(outcome)}, labels...)...)
	}
	out <- total.wait.metric(m.wait, labels...)
	out <- total.run.metric(m.run, labels...)
}
