package fairshard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

const (
	defaultMaxPayload = 4 << 20
	maxMaxPayload     = 64 << 20
	defaultTimeout    = 30 * time.Second
)

// Confirmation says what a write waits for before it counts as accepted.
type Confirmation int

const (
	// ConfirmReplicas waits for every live replica of the primary. A primary with none accepts alone, and the
	// receipt says so.
	ConfirmReplicas Confirmation = iota
	// RequireReplica is like ConfirmReplicas, but refuses with [ErrNoReplica] where a primary would accept alone.
	RequireReplica
	// ConfirmNothing does not wait for replicas. A failover can then lose accepted jobs.
	ConfirmNothing
)

var confirmations = map[Confirmation]cluster.Confirmation{
	ConfirmReplicas: cluster.ConfirmLive, RequireReplica: cluster.ConfirmRequired, ConfirmNothing: cluster.ConfirmOff,
}

// Options configures [Open]. The zero value works, and is safe.
type Options struct {
	// Shards is the number of shards, up to 1,024. It is stored at first open and cannot change. 0 means the stored
	// number, or for a new queue, one from 16 up that spreads evenly over the cluster's primaries.
	Shards int
	// Prefix starts every key. The default is "jobs".
	Prefix string
	// MustExist makes Open fail with [ErrNoQueue] instead of creating the queue.
	MustExist bool
	// MaxPayload is the most bytes in a job's payload, up to 64 MiB. The default is 4 MiB.
	MaxPayload int
	// Confirmation is what an enqueue waits for. The default is [ConfirmReplicas].
	Confirmation Confirmation
	// Timeout is how long an operation keeps trying to reach Redis if its context has no deadline. The default is 30 s.
	Timeout time.Duration
	// Hooks are called, in order, for each enqueue. Package telemetry has one for metrics and one for traces.
	Hooks []EnqueueHook
}

func (o Options) withDefaults() (Options, error) {
	_, known := confirmations[o.Confirmation]
	switch {
	case o.MaxPayload < 0 || o.MaxPayload > maxMaxPayload:
		return o, fmt.Errorf("%w: MaxPayload is %d; use 1 to %d, or 0 for the default", ErrInvalid, o.MaxPayload, maxMaxPayload)
	case o.Timeout < 0:
		return o, fmt.Errorf("%w: Timeout is negative (%v)", ErrInvalid, o.Timeout)
	case slices.ContainsFunc(o.Hooks, func(hook EnqueueHook) bool { return hook == nil }):
		return o, fmt.Errorf("%w: one of the Hooks is nil", ErrInvalid)
	case !known:
		return o, fmt.Errorf("%w: Confirmation is %d; use one of its constants", ErrInvalid, o.Confirmation)
	}
	o.Prefix = cmp.Or(o.Prefix, shard.DefaultPrefix)
	o.MaxPayload = cmp.Or(o.MaxPayload, defaultMaxPayload)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.Hooks = slices.Clone(o.Hooks)
	return o, nil
}
