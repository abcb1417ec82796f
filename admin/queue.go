package admin

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

// repairWidth is how many shards a repair works on at once. More would only queue up on the nodes, ahead of consumers.
const repairWidth = 4

// Queue inspects and repairs one queue. It is safe for concurrent use.
type Queue struct {
	*fairshard.Queue
	store                 *shard.Store
	timeout, shardTimeout time.Duration

	// These let successive overviews find, and then follow, the oldest of more tenants than one of them reads.
	window atomic.Int64
	oldest []atomic.Pointer[string]
}

// Inspect returns the [Queue] for one that is already open, with the default timeouts.
func Inspect(q *fairshard.Queue) *Queue { return newQueue(q, defaultTimeout, defaultShardTimeout) }

func newQueue(q *fairshard.Queue, timeout, shardTimeout time.Duration) *Queue {
	return &Queue{
		Queue: q, store: q.Store(), timeout: timeout, shardTimeout: shardTimeout,
		oldest: make([]atomic.Pointer[string], q.Shards()),
	}
}

// within runs one step under a timeout.
func within[T any](ctx context.Context, timeout time.Duration, step func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return step(ctx)
}

// step runs one step of a longer operation under the queue's timeout.
func (q *Queue) step(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	return do(ctx)
}

// poll calls read for all the shards at once, and returns the errors by shard number. It fails only if they all do.
func (q *Queue) poll(ctx context.Context, shards []*shard.Shard, read func(*shard.Shard) error) (errs []error, err error) {
	errs = make([]error, q.Shards())
	var reads sync.WaitGroup
	for _, sh := range shards {
		reads.Go(func() { errs[sh.Index()] = read(sh) })
	}
	reads.Wait()
	away := missing(errs)
	if len(away) > 0 && (len(away) == len(shards) || errors.Is(ctx.Err(), context.Canceled)) {
		return errs, errs[away[0]]
	}
	return errs, nil
}

func missing(errs []error) (shards []int) {
	for index, err := range errs {
		if err != nil {
			shards = append(shards, index)
		}
	}
	return shards
}

// across calls work for a few of the shards at a time, until one fails.
func across(ctx context.Context, shards []*shard.Shard, work func(context.Context, *shard.Shard) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(repairWidth)
	for _, sh := range shards {
		group.Go(func() error { return work(ctx, sh) })
	}
	return group.Wait()
}

// Seconds is a duration that JSON has as a number.
type Seconds float64

func seconds(d time.Duration) Seconds { return Seconds(max(0, d).Seconds()) }

// Duration returns s to the microsecond.
func (s Seconds) Duration() time.Duration {
	return time.Duration(math.Round(float64(s)*1e6)) * time.Microsecond
}

// String returns s with about three significant digits, as in "12.3ms" and "1m3s".
func (s Seconds) String() string {
	d, unit := s.Duration(), time.Second
	for unit > time.Microsecond && d < 60*unit {
		unit /= 10
	}
	return d.Round(unit).String()
}
