package shard

import (
	"context"
	"strings"
	"time"
)

var (
	gaugeScript   = loadScript("gauge")
	deadAgeScript = loadScript("dead_age")
)

// Gauge is what a shard's [Stats] do not say.
type Gauge struct {
	// OldestRunnable is the longest wait found among the jobs that may run now, and OldestTenant is whose it is.
	OldestRunnable time.Duration
	OldestTenant   string
	// Unparked counts the jobs whose pause or throttle has ended, which Stats do not call runnable until a consumer
	// has been by.
	Unparked int64
	// Processing is the length of the processing list. Leases counts the claims, and Abandoned those whose lease
	// ended over a minute ago.
	Processing, Leases, Abandoned int64
	// DeadMaxAge is 0 if dead letters are kept.
	DeadMaxAge time.Duration
}

// Gauge reads up to 256 of the tenants that may run. If there are more, it reads the first 128 in turn, the
// window'th 128 of the rest, and suggested: to follow the oldest, count window up and suggest the last OldestTenant.
func (sh *Shard) Gauge(ctx context.Context, window int, suggested string) (Gauge, error) {
	args := sh.store.arguments(2)
	args.count(window)
	args.text(suggested)
	r, err := sh.visit(ctx, gaugeScript, args)
	if err != nil {
		return Gauge{}, err
	}
	return Gauge{
		OldestRunnable: r.duration(), OldestTenant: strings.Clone(r.text()), Unparked: r.number(),
		Processing: r.number(), Leases: r.number(), Abandoned: r.number(), DeadMaxAge: r.duration(),
	}, nil
}

// SetDeadMaxAge has consumers remove the shard's dead letters at the given age, or with 0, keep them.
func (sh *Shard) SetDeadMaxAge(ctx context.Context, age time.Duration) error {
	args := sh.store.arguments(1)
	args.duration(age)
	_, err := sh.write(ctx, deadAgeScript, args)
	return err
}
