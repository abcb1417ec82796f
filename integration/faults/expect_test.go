package faults

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

// awaitRuns waits for at least count runs that match, and returns them in order of their start.
func (r *rig) awaitRuns(count int, what string, match func(run) bool) (found []run) {
	r.Helper()
	r.eventually(func() error {
		if found = r.where(match); len(found) < count {
			return fmt.Errorf("saw %d of %d %s", len(found), count, what)
		}
		return nil
	})
	return found
}

// awaitBusy waits until the child is running count jobs.
func (c *child) awaitBusy(count int) []run {
	c.rig.Helper()
	return c.rig.awaitRuns(count, "jobs running in the child", func(r run) bool { return r.consumer == c.id && r.outcome == running })
}

// awaitWork waits until the tenant starts a job that was enqueued after since, and returns how long after that was.
func (r *rig) awaitWork(tenant string, since time.Time) time.Duration {
	r.Helper()
	var first time.Time
	r.eventually(func() error {
		if first = r.firstStart(tenant, since); first.IsZero() {
			return fmt.Errorf("no new job of %s has started", tenant)
		}
		return nil
	})
	return first.Sub(since)
}

// awaitFlow waits until every shard has taken and started a new job.
func (r *rig) awaitFlow() {
	r.Helper()
	now := time.Now()
	for _, tenant := range r.tenants {
		r.awaitWork(tenant, now)
	}
}

// awaitStats waits until the queue holds just so many jobs.
func (r *rig) awaitStats(waiting, running, dead int64) {
	r.Helper()
	r.eventually(func() error {
		s, err := r.q.Stats(r.ctx)
		if err == nil && (s.Waiting != waiting || s.Running != running || s.Scheduled != 0 || s.Dead != dead) {
			return fmt.Errorf("the queue has %+v; want %d waiting, %d running and %d dead", s, waiting, running, dead)
		}
		return err
	})
}

// expectNoneLost waits for the queue to drain, and checks that every accepted job succeeded and no refused one ran.
func (r *rig) expectNoneLost() tally {
	r.Helper()
	r.awaitStats(0, 0, 0)
	var t tally
	harness.Eventually(r, 5*time.Second, func() error { // a child's last reports may be on their way
		if t = r.tally(); len(t.missing) > 0 {
			return fmt.Errorf("the queue is empty, and %d accepted jobs are lost, among them %v", len(t.missing), some(t.missing))
		}
		return nil
	})
	if t.accepted == 0 {
		r.Error("no job was accepted")
	}
	if len(t.phantoms) > 0 {
		r.Errorf("jobs %v ran after being refused, the first with: %v", some(t.phantoms), r.errs[t.phantoms[0]])
	}
	return t
}

// expectUnnoticed is expectNoneLost, and also checks that no job was repeated and no enqueue failed.
func (r *rig) expectUnnoticed() {
	r.Helper()
	t := r.expectNoneLost()
	r.expectRepeats(t, 0)
	if len(t.errs) > 0 {
		r.Errorf("%d enqueues failed: %v", len(t.errs), errors.Join(some(t.errs)...))
	}
}

func (r *rig) expectRepeats(t tally, most int) {
	r.Helper()
	if len(t.repeated) > most {
		r.Errorf("%d jobs were repeated, want at most %d; the first: %+v", len(t.repeated), most, r.runsOf(t.repeated[0]))
	}
}

func (r *rig) expectWithin(what string, took, limit time.Duration) {
	r.Helper()
	r.Logf("%s took %v", what, took.Round(time.Millisecond))
	if took > limit {
		r.Errorf("%s took longer than %v", what, limit)
	}
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func outcomeUnknown(err error) bool { return errors.Is(err, fairshard.ErrUnknown) }

// journal collects consumers' logs.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) tail() string {
	text := j.String()
	return text[max(0, len(text)-3000):]
}
