package fairshard

import (
	"context"
	"fmt"
	"time"

	"github.com/fairshard/fairshard/shard"
)

// Pause says whether a tenant or a queue is Paused, and Until when by Redis's clock: the zero time for no end.
type Pause = shard.Pause

// Pause stops all claims until the given time by Redis's clock, or with the zero time, until [Queue.Resume]. It
// replaces an earlier pause. Jobs that are claimed go on, and enqueues are accepted.
func (q *Queue) Pause(ctx context.Context, until time.Time) error {
	return q.control(ctx, "pause the queue", func(ctx context.Context) error {
		return q.store.SetPause(ctx, Pause{Paused: true, Until: until})
	})
}

// Resume ends the queue's pause. Tenants that are paused themselves stay so.
func (q *Queue) Resume(ctx context.Context) error {
	return q.control(ctx, "resume the queue", func(ctx context.Context) error { return q.store.SetPause(ctx, Pause{}) })
}

// PauseTenant is like [Queue.Pause] for one tenant. No change of policy or plan ends the pause.
func (q *Queue) PauseTenant(ctx context.Context, name string, until time.Time) error {
	return q.control(ctx, fmt.Sprintf("pause %.64q", name), func(ctx context.Context) error {
		return q.store.SetTenantPause(ctx, Pause{Paused: true, Until: until}, name)
	})
}

// ResumeTenant ends a tenant's pause, if it has one.
func (q *Queue) ResumeTenant(ctx context.Context, name string) error {
	return q.control(ctx, fmt.Sprintf("resume %.64q", name), func(ctx context.Context) error {
		return q.store.SetTenantPause(ctx, Pause{}, name)
	})
}
