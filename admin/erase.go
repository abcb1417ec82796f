package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

// maxSweeps is enough for a paused tenant's jobs, and the finishing jobs that deleting them sets off.
const maxSweeps = 4

// DeleteTenant deletes all that the queue has of a tenant: its jobs in every state, their IDs and results, its batches,
// schedules, policy and pause. The handlers of its running jobs are cancelled within a lease, and whatever they then
// return is thrown away. Jobs that are enqueued meanwhile may stay, so stop the tenant's producers first.
//
// It pauses the tenant while it works. If it fails, the tenant stays paused until it is deleted again or resumed.
func (q *Queue) DeleteTenant(ctx context.Context, name string, run Run) (Outcome, error) {
	t, operation, f := newTally(run), fmt.Sprintf("delete tenant %.64q", name), Filter{Tenant: &name}
	if run.DryRun {
		return t.end(operation, q.sweep(ctx, f, t, cancelling("")))
	}
	if err := q.step(ctx, func(ctx context.Context) error { return q.PauseTenant(ctx, name, time.Time{}) }); err != nil {
		return t.end(operation, err)
	}
	if err := q.erase(ctx, name, t); err != nil {
		return t.end(operation, fmt.Errorf("%w; the tenant stays paused until it is deleted again or resumed", err))
	}
	return t.end(operation, nil)
}

func (q *Queue) erase(ctx context.Context, name string, t *tally) error {
	if err := q.deleteCrons(ctx, name); err != nil {
		return err
	}
	shards, err := within(ctx, q.timeout, func(ctx context.Context) ([]*shard.Shard, error) { return q.shardsOf(ctx, name) })
	if err != nil {
		return err
	}
	err = across(ctx, shards, func(ctx context.Context, sh *shard.Shard) error {
		for {
			if n, err := within(ctx, q.timeout, func(ctx context.Context) (int, error) { return sh.Evict(ctx, name) }); err != nil || n == 0 {
				return err
			}
		}
	})
	for sweeps, before := 0, int64(-1); err == nil && sweeps < maxSweeps && t.outcome.Changed > before; sweeps++ {
		before = t.outcome.Changed
		err = q.sweep(ctx, Filter{Tenant: &name}, t, cancelling(""))
	}
	if err != nil {
		return err
	}
	if err := q.step(ctx, func(ctx context.Context) error { return q.DeletePolicy(ctx, name) }); err != nil {
		return err
	}
	// A tenant that was once spread may have left results on any shard.
	err = across(ctx, q.store.Shards(), func(ctx context.Context, sh *shard.Shard) error { return sh.Purge(ctx, name, q.timeout) })
	if err != nil {
		return err
	}
	return q.step(ctx, func(ctx context.Context) error { return q.ResumeTenant(ctx, name) })
}

func (q *Queue) deleteCrons(ctx context.Context, name string) error {
	for more := true; more; {
		err := q.step(ctx, func(ctx context.Context) error {
			crons, err := q.store.Home(name).Crons(ctx, &name, nil)
			if more = len(crons) > 0; !more {
				return err
			}
			names := make([]string, len(crons))
			for i := range crons {
				names[i] = crons[i].Name
			}
			return q.store.DeleteCrons(ctx, name, names...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteQueue deletes every key of a queue. Its consumers lose their leases, write nothing back, and go idle. Enqueues
// are refused while it works; afterwards, one from a program that opened the queue without MustExist creates it anew.
//
// If it fails half way, the queue refuses everything with [fairshard.ErrNoQueue] until it is deleted again.
func (a *Admin) DeleteQueue(ctx context.Context, name string, run Run) (Outcome, error) {
	t := newTally(run)
	return t.end(fmt.Sprintf("delete queue %.128q", name), a.deleteQueue(ctx, name, t))
}

func (a *Admin) deleteQueue(ctx context.Context, name string, t *tally) error {
	q, err := a.Queue(ctx, name)
	if errors.Is(err, fairshard.ErrNoQueue) && !t.DryRun {
		// A crash while a queue is being created leaves only its name.
		ctx, cancel := context.WithTimeout(ctx, a.options.Timeout)
		defer cancel()
		return errors.Join(err, shard.Unregister(ctx, a.client, a.options.Prefix, name))
	} else if err != nil {
		return err
	}

	jobs := make([]int64, q.Shards())
	err = across(ctx, q.store.Shards(), func(ctx context.Context, sh *shard.Shard) error {
		s, err := within(ctx, q.timeout, sh.Stats)
		if errors.Is(err, fairshard.ErrNoQueue) || errors.Is(err, fairshard.ErrWrongType) {
			return nil // The shard is half deleted or damaged, which is no reason to keep it.
		}
		jobs[sh.Index()] = s.Waiting + s.Running + s.Scheduled + s.Dead
		t.add(Outcome{Total: jobs[sh.Index()]})
		return err
	})
	if err != nil {
		return err
	}
	if t.DryRun {
		t.add(Outcome{Examined: t.outcome.Total, Matched: t.outcome.Total})
		return nil
	}
	defer a.forget(q)
	return q.store.Wipe(ctx, q.timeout, func(sh *shard.Shard) {
		n := jobs[sh.Index()]
		t.add(Outcome{Examined: n, Matched: n, Changed: n})
	})
}
