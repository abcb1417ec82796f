package shard

import (
	"context"
	"time"
)

var statsScript = loadScript("stats")

// Stats counts one shard's jobs at one instant.
type Stats struct {
	// Waiting includes jobs that are due, paused, throttled or behind a key.
	Waiting, Running, Scheduled, Dead int64
	// Runnable and Blocked are the waiting jobs that their tenants' limits let start about now, and those behind a key.
	Runnable, Blocked int64
	// Tenants counts those with a job in any state.
	Tenants int64
	// PausedUntil is zero unless the queue is paused.
	PausedUntil time.Time
	// These count events since the shard was made: jobs stored, jobs acknowledged, attempts failed, jobs made dead
	// letters, and jobs taken back from an expired lease.
	Enqueued, Succeeded, Failed, Buried, Recovered int64
}

// Stats reads the shard's counters, in constant time.
func (sh *Shard) Stats(ctx context.Context) (Stats, error) {
	r, err := sh.visit(ctx, statsScript, sh.store.arguments(0))
	if err != nil {
		return Stats{}, err
	}
	return Stats{
		Waiting: r.number(), Running: r.number(), Scheduled: r.number(), Dead: r.number(),
		Runnable: r.number(), Blocked: r.number(), Tenants: r.number(), PausedUntil: r.time(),
		Enqueued: r.number(), Succeeded: r.number(), Failed: r.number(), Buried: r.number(), Recovered: r.number(),
	}, nil
}

// Stats returns each shard's counters, in order.
func (s *Store) Stats(ctx context.Context) ([]Stats, error) {
	all := make([]Stats, len(s.shards))
	err := s.Each(ctx, func(ctx context.Context, sh *Shard) (err error) {
		all[sh.index], err = sh.Stats(ctx)
		return err
	})
	return all, err
}
