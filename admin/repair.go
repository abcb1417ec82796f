package admin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/shard"
)

const progressEvery = 100 * time.Millisecond

var (
	// deleteOrder follows jobs as they move. Blocked ones go first, as deleting the job before them would move them.
	deleteOrder = []State{Blocked, Scheduled, Waiting, Running, Dead}
	// exportOrder has the job that holds a key before those behind it.
	exportOrder = []State{Running, Scheduled, Waiting, Blocked, Dead}
)

// Run says how to carry out long work. The zero value does it, silently.
type Run struct {
	// DryRun counts the jobs that match, and changes none.
	DryRun bool
	// Progress is called about ten times a second and at the end, never by two goroutines at once.
	Progress func(Outcome)
}

// Outcome is what long work has done. With an error, it is how far the work got.
type Outcome struct {
	// Total is how many jobs there were to examine at the start.
	Total    int64 `json:"total"`
	Examined int64 `json:"examined"`
	Matched  int64 `json:"matched"`
	// Changed counts the jobs redriven, deleted or written out. A job that has moved on since it matched is not.
	Changed int64 `json:"changed"`
	DryRun  bool  `json:"dry_run"`
}

// tally keeps the outcome of work that runs on several shards.
type tally struct {
	Run
	mu       sync.Mutex
	outcome  Outcome
	reported time.Time
}

func newTally(run Run) *tally { return &tally{Run: run, outcome: Outcome{DryRun: run.DryRun}} }

func (t *tally) add(more Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := &t.outcome
	o.Examined, o.Matched, o.Changed = o.Examined+more.Examined, o.Matched+more.Matched, o.Changed+more.Changed
	o.Total = max(o.Total+more.Total, o.Examined)
	if t.Progress != nil && time.Since(t.reported) >= progressEvery {
		t.reported = time.Now()
		t.Progress(*o)
	}
}

func (t *tally) end(operation string, err error) (Outcome, error) {
	if t.Progress != nil && err == nil {
		t.Progress(t.outcome)
	}
	return t.outcome, failed(operation, err)
}

// repair is something to do to each job that matches.
type repair struct {
	order []State
	// whole says that apply needs the jobs' records, with their payloads.
	whole bool
	// once says to remember scheduled jobs, as running ones always are, and pass over them if they turn up again.
	once bool
	// apply is given jobs of one shard, and returns how many it changed.
	apply func(ctx context.Context, sh *shard.Shard, jobs []spot) (int64, error)

	met []map[shard.Ref]bool // by shard
	// began is when the first sweep did. Ages count from then, however long the work takes.
	began time.Time
}

// sweep applies a repair to the jobs that match, or in a dry run counts them.
func (q *Queue) sweep(ctx context.Context, f Filter, t *tally, r *repair) error {
	if r.began.IsZero() {
		r.began = time.Now()
	}
	s, err := q.begin(ctx, f, time.Time{})
	if err != nil {
		return err
	}
	s.matcher = newMatcher(f, q.store.Now().Add(-time.Since(r.began)))
	total := s.total()
	if t.DryRun && f.byCounts() {
		t.add(Outcome{Total: total, Examined: total, Matched: total})
		return nil
	}
	t.add(Outcome{Total: total})
	if r.met == nil {
		r.met = make([]map[shard.Ref]bool, q.Shards())
	}
	return across(ctx, s.shards, func(ctx context.Context, sh *shard.Shard) error {
		only := []*shard.Shard{sh}
		visit := func(spots []spot, _ place) error { return s.mend(ctx, sh, spots, t, r) }
		if len(f.IDs) > 0 {
			return s.walkIDs(ctx, only, place{}, visit)
		}
		for _, state := range f.states(r.order) {
			counts, err := within(ctx, q.timeout, func(ctx context.Context) (map[State]int64, error) { return s.count(ctx, sh) })
			if err == nil && counts[state] > 0 {
				err = s.walk(ctx, only, state, false, place{}, visit)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *search) mend(ctx context.Context, sh *shard.Shard, spots []spot, t *tally, r *repair) (err error) {
	for chunk := range chunks(spots, chunkJobs) {
		done, whole := Outcome{Examined: int64(len(chunk))}, r.whole && !t.DryRun
		if whole || chunk[0].state != Dead || s.byContent() || len(s.IDs) > 0 {
			if chunk, err = s.sift(ctx, chunk, whole); err != nil {
				return err
			}
		}
		chunk = slices.DeleteFunc(chunk, func(job spot) bool { return !r.wants(&job) })
		if done.Matched = int64(len(chunk)); !t.DryRun && len(chunk) > 0 {
			done.Changed, err = within(ctx, s.q.timeout, func(ctx context.Context) (int64, error) { return r.apply(ctx, sh, chunk) })
		}
		if t.add(done); err != nil {
			return err
		}
	}
	return nil
}

func (r *repair) wants(job *spot) bool {
	met := &r.met[job.shard.Index()]
	if !slices.Contains(r.order, job.state) || (*met)[job.Ref] {
		return false
	}
	if job.state == Running || r.once && job.state == Scheduled {
		if *met == nil {
			*met = map[shard.Ref]bool{}
		}
		(*met)[job.Ref] = true
	}
	return true
}

func changed(states []State, err error) (n int64, _ error) {
	for _, state := range states {
		if state != "" {
			n++
		}
	}
	return n, err
}

// Count returns how many jobs match. For a state, a tenant or both it reads counters. Any other filter takes a scan.
func (q *Queue) Count(ctx context.Context, f Filter) (int64, error) {
	t := newTally(Run{DryRun: true})
	outcome, err := t.end(fmt.Sprintf("count jobs of %q", q.Name()), q.sweep(ctx, f, t, &repair{order: exportOrder}))
	return outcome.Matched, err
}

// Redrive queues the dead letters that match, oldest first, each with all its attempts again. With the state
// [Scheduled], it instead makes delayed and retrying jobs due now. With IDs and no state, it does either.
func (q *Queue) Redrive(ctx context.Context, f Filter, run Run) (Outcome, error) {
	t, operation := newTally(run), fmt.Sprintf("redrive jobs of %q", q.Name())
	if f.State == "" && len(f.IDs) == 0 {
		f.State = Dead
	}
	if f.State != "" && f.State != Dead && f.State != Scheduled {
		return t.end(operation, fmt.Errorf("%w: the state is %.64q; only dead and scheduled jobs can be redriven", fairshard.ErrInvalid, f.State))
	}
	return t.end(operation, q.sweep(ctx, f, t, &repair{
		order: []State{Scheduled, Dead}, once: true,
		apply: func(ctx context.Context, sh *shard.Shard, jobs []spot) (int64, error) {
			return changed(sh.RunNow(ctx, refs(jobs), jobs[0].state))
		},
	}))
}

// Delete deletes the jobs that match. A running one has its context cancelled, and never runs again. Like
// [fairshard.Queue.Cancel], it lets the job behind each on its key go on, and counts it as dropped in its batch.
func (q *Queue) Delete(ctx context.Context, f Filter, run Run) (Outcome, error) {
	t, r := newTally(run), cancelling(f.State)
	err := q.sweep(ctx, f, t, r)
	// A job that fails goes back to a state which the sweep may have passed. Consumers cannot hide it from two.
	if err == nil && f.State == "" && len(f.IDs) == 0 && !run.DryRun {
		if consumers, unknown := q.Consumers(ctx); unknown != nil || len(consumers) > 0 {
			err = q.sweep(ctx, f, t, r)
		}
	}
	return t.end(fmt.Sprintf("delete jobs of %q", q.Name()), err)
}

func cancelling(only State) *repair {
	return &repair{order: deleteOrder, apply: func(ctx context.Context, sh *shard.Shard, jobs []spot) (int64, error) {
		return changed(sh.Cancel(ctx, refs(jobs), only))
	}}
}

// Export writes the jobs that match as lines that [jobfile.Enqueue] reads, and changes none. The order of each
// tenant's waiting jobs, and of each key's, is kept. Jobs that move meanwhile may be missed: for a whole copy, pause
// the queue first.
func (q *Queue) Export(ctx context.Context, f Filter, w io.Writer, run Run) (Outcome, error) {
	t := newTally(run)
	var writing sync.Mutex
	return t.end(fmt.Sprintf("export jobs of %q", q.Name()), q.sweep(ctx, f, t, &repair{
		order: exportOrder, whole: true, once: f.State == "",
		apply: func(_ context.Context, _ *shard.Shard, jobs []spot) (int64, error) {
			var lines []byte
			now := q.store.Now()
			for i := range jobs {
				lines = appendLine(lines, &jobs[i], now)
			}
			writing.Lock()
			defer writing.Unlock()
			if _, err := w.Write(lines); err != nil {
				return 0, err
			}
			return int64(len(jobs)), nil
		},
	}))
}

// appendLine leaves the job's batch to its info, since the batch has counted it already and may be sealed.
func appendLine(lines []byte, s *spot, now time.Time) []byte {
	r := s.record
	job := fairshard.Job{
		Tenant: r.Tenant, Payload: r.Payload, Kind: r.Kind, Headers: r.Headers, ID: r.CallerID, DedupeFor: r.DedupeFor,
		Key: r.Key, Priority: fairshard.Priority(r.Priority), Deadline: r.Deadline, Timeout: r.Timeout,
		MaxAttempts: r.MaxAttempts, KeepResult: r.KeepResult,
	}
	if s.state == Scheduled || s.state == Blocked && s.time().After(now) {
		job.RunAt = s.time()
	}
	return jobfile.Append(lines, &job, &jobfile.Info{
		JobID: s.id(), State: s.state, EnqueuedAt: r.Enqueued, At: s.time(), Attempts: r.Attempts, Error: r.Error, Batch: r.Batch,
	})
}
