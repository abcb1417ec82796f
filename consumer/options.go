package consumer

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/fairshard/fairshard"
)

const (
	maxConcurrency = 1 << 20
	maxWeight      = 1000
	minLease       = 50 * time.Millisecond
	maxDuration    = 100 * 365 * 24 * time.Hour
)

// Options configures a [Group]. The zero value works, and is safe.
type Options struct {
	// Concurrency is the most handlers that run at once, over all the group's queues. The default is 32.
	Concurrency int
	// MaxTenantShare, between 0 and 1, is the most of those workers that one tenant may hold, though always at least
	// one. The rest stay free for others even if that tenant's jobs hang. The default, 0, sets no limit.
	MaxTenantShare float64
	// Weight is the share of worker time of the queue given to [New], against those added with [Group.Add]. The
	// default is 1.
	Weight int

	// MaxAttempts is how many times a job may fail before it is a dead letter, unless the job says. The default is 25.
	MaxAttempts int
	// Backoff returns how long a failed job waits. The default is 1 s, doubling with each attempt up to 1 h, less up
	// to a quarter at random.
	Backoff func(job *Job, err error) time.Duration
	// Timeout ends a handler's context, unless the job sets its own. The default is 30 min. A handler that then runs
	// on for as long again (at least 1 s, at most 30 s) is abandoned: the attempt fails, and its worker is replaced.
	Timeout time.Duration

	// Lease is how long a claim lasts without being renewed. It does not limit how long a job may take. The jobs of
	// a consumer that dies run again after about one and a half leases. The default is 15 s.
	Lease time.Duration
	// ShutdownGrace is how long running handlers may go on once the group is told to stop. The default is 25 s.
	ShutdownGrace time.Duration

	// Observe is called on the worker's goroutine after each attempt, before its outcome reaches Redis. It must be
	// quick and safe for concurrent use.
	Observe func(Event)
	// Logger receives trouble with Redis, and up to ten panics and ten dead letters a second.
	// The default is [slog.Default].
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	names := [...]string{"Timeout", "Lease", "ShutdownGrace"}
	for i, d := range [...]time.Duration{o.Timeout, o.Lease, o.ShutdownGrace} {
		if d < 0 || d > maxDuration {
			return o, fmt.Errorf("%w: %s is %v; it cannot be negative or over 100 years", fairshard.ErrInvalid, names[i], d)
		}
	}
	switch {
	case o.Concurrency < 0 || o.Concurrency > maxConcurrency:
		return o, fmt.Errorf("%w: Concurrency is %d; use 1 to %d, or 0 for the default", fairshard.ErrInvalid, o.Concurrency, maxConcurrency)
	case !(o.MaxTenantShare >= 0 && o.MaxTenantShare <= 1):
		return o, fmt.Errorf("%w: MaxTenantShare is %v; use a fraction from 0 to 1", fairshard.ErrInvalid, o.MaxTenantShare)
	case o.MaxAttempts < 0 || o.MaxAttempts > 65535:
		return o, fmt.Errorf("%w: MaxAttempts is %d; use 1 to 65535, or 0 for the default", fairshard.ErrInvalid, o.MaxAttempts)
	case o.Lease != 0 && o.Lease < minLease:
		return o, fmt.Errorf("%w: Lease is %v; use at least %v", fairshard.ErrInvalid, o.Lease, minLease)
	}
	o.Concurrency = cmp.Or(o.Concurrency, 32)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 25)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Minute)
	o.Lease = cmp.Or(o.Lease, 15*time.Second)
	o.ShutdownGrace = cmp.Or(o.ShutdownGrace, 25*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Backoff == nil {
		o.Backoff = defaultBackoff
	}
	return o, nil
}

func defaultBackoff(job *Job, _ error) time.Duration {
	delay := min(time.Hour, time.Second<<min(job.Attempt-1, 12))
	return delay - rand.N(delay/4) //nolint:gosec // Jitter needs no secrecy.
}

// headroom is the most runs that one tenant may hold, or 0 for any number.
func (o *Options) headroom() int {
	if o.MaxTenantShare == 0 || o.MaxTenantShare == 1 {
		return 0
	}
	return max(1, int(o.MaxTenantShare*float64(o.Concurrency)+1e-9))
}
