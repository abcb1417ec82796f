package faults

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

// run is one execution of a job's handler.
type run struct {
	task       task
	id         string
	consumer   int
	attempt    int
	start, end time.Time // end is zero while it runs
	outcome    outcome
}

func (r run) String() string {
	const layout = "15:04:05.000"
	return fmt.Sprintf("{job %d of %q, attempt %d in consumer %d, %s to %s, %s}",
		r.task.N, r.task.Tenant, r.attempt, r.consumer, r.start.Format(layout), r.end.Format(layout), r.outcome)
}

type outcome string

const (
	running   outcome = ""
	succeeded outcome = "succeeded"
	failed    outcome = "failed"
	cancelled outcome = "cancelled" // its context ended
	killed    outcome = "killed"    // its process died
)

// event is a handler's report of its start, or of its end if it has an outcome. All processes share one clock.
type event struct {
	Task    task
	ID      string
	Attempt int
	Outcome outcome `json:",omitempty"`
	At      time.Time
}

// ledger records what producers were told and what handlers did, by job number.
type ledger struct {
	mu       sync.Mutex
	issued   int
	accepted map[int]time.Time // when the enqueue that succeeded began
	errs     map[int]error     // for the enqueues that did not
	runs     map[int][]*run
	byTenant map[string][]*run // in the order reported
}

func newLedger() *ledger {
	return &ledger{
		accepted: map[int]time.Time{}, errs: map[int]error{}, runs: map[int][]*run{}, byTenant: map[string][]*run{},
	}
}

func (l *ledger) issue() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.issued++
	return l.issued
}

func (l *ledger) enqueued(n int, began time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.errs[n] = err
	} else {
		l.accepted[n] = began
	}
}

func (l *ledger) record(consumer int, e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := e.Task.N
	if e.Outcome == running {
		r := &run{task: e.Task, id: e.ID, consumer: consumer, attempt: e.Attempt, start: e.At}
		l.runs[n], l.byTenant[e.Task.Tenant] = append(l.runs[n], r), append(l.byTenant[e.Task.Tenant], r)
		return
	}
	for _, r := range l.runs[n] {
		if r.consumer == consumer && r.outcome == running {
			r.end, r.outcome = e.At, e.Outcome
			return
		}
	}
}

// died ends the runs that a consumer had not finished.
func (l *ledger) died(consumer int, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, runs := range l.runs {
		for _, r := range runs {
			if r.consumer == consumer && r.outcome == running {
				r.end, r.outcome = at, killed
			}
		}
	}
}

// where returns the runs that match, in order of their start.
func (l *ledger) where(match func(run) bool) (found []run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, runs := range l.runs {
		for _, r := range runs {
			if match(*r) {
				found = append(found, *r)
			}
		}
	}
	slices.SortFunc(found, func(a, b run) int { return a.start.Compare(b.start) })
	return found
}

func (l *ledger) runsOf(n int) []run { return l.where(func(r run) bool { return r.task.N == n }) }

func (l *ledger) runsBy(tenant string) []run {
	return l.where(func(r run) bool { return r.task.Tenant == tenant })
}

// firstStart returns when the tenant first started a job that was enqueued after since, or the zero time.
func (l *ledger) firstStart(tenant string, since time.Time) (first time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.byTenant[tenant] {
		if r.start.After(since) && l.accepted[r.task.N].After(since) && (first.IsZero() || r.start.Before(first)) {
			first = r.start
		}
	}
	return first
}

// tally is the ledger's balance. Its lists hold job numbers.
type tally struct {
	accepted int
	missing  []int // accepted, and have not succeeded
	repeated []int // started more often than their handler asked for
	phantoms []int // ran, though the producer was told that they were refused
	errs     []error
}

func (l *ledger) tally() (t tally) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.accepted = len(l.accepted)
	for n := 1; n <= l.issued; n++ {
		runs := l.runs[n]
		_, accepted := l.accepted[n]
		if accepted && !slices.ContainsFunc(runs, func(r *run) bool { return r.outcome == succeeded }) {
			t.missing = append(t.missing, n)
		}
		if len(runs) > 0 && len(runs) > 1+runs[0].task.Failures {
			t.repeated = append(t.repeated, n)
		}
		if err := l.errs[n]; err != nil {
			t.errs = append(t.errs, err)
			if len(runs) > 0 && !outcomeUnknown(err) {
				t.phantoms = append(t.phantoms, n)
			}
		}
	}
	return t
}

func (t tally) String() string {
	return fmt.Sprintf("%d accepted, %d missing, %d repeated, %d errors", t.accepted, len(t.missing), len(t.repeated), len(t.errs))
}

// peak returns the most runs that were in progress at one moment.
func peak(runs []run) (most int) {
	type step struct {
		at     time.Time
		change int
	}
	var steps []step
	for _, r := range runs {
		if r.end.After(r.start) {
			steps = append(steps, step{r.start, +1}, step{r.end, -1})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(a.at.Compare(b.at), a.change-b.change) })
	now := 0
	for _, s := range steps {
		now += s.change
		most = max(most, now)
	}
	return most
}

// some shortens a list for a message.
func some[T any](list []T) []T { return list[:min(len(list), 5)] }
