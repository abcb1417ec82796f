// Package bridge drains a plain Redis list into a queue, so that the programs that push on it can move over one at a
// time.
//
// # Invariants
//
//   - An entry is always in Redis: on the list, on a held list in the same slot, on a rejected list, or in the queue.
//     It leaves the held list only when the queue has accepted it, so a crash can repeat entries but not lose them.
//   - Any number of bridges may serve one list, beside its old consumers. They take turns, which keeps its order.
package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/cluster"
)

const (
	defaultLease = 15 * time.Second
	minLease     = 100 * time.Millisecond
	idlePause    = 100 * time.Millisecond
	errorPause   = time.Second
)

// The marks of settle.lua.
const (
	done     = 'd'
	rejected = 'r'
	kept     = 'k'
)

var (
	//go:embed take.lua
	takeSource string
	//go:embed settle.lua
	settleSource string

	takeScript   = cluster.NewScript("bridge_take", takeSource)
	settleScript = cluster.NewScript("bridge_settle", settleSource)
)

// Options configures [Run]. The zero value works.
type Options struct {
	// Convert makes a job of an entry. Give the job an ID, and an entry that is repeated after a crash is stored once.
	// The default makes a tenantless job with the entry as its payload.
	Convert func(entry []byte) (fairshard.Job, error)
	// PushedRight says that producers use RPUSH, so the oldest entry is on the left. The default is LPUSH.
	PushedRight bool
	// Lease is how long the entries that a bridge has taken wait for it if it dies. The default is 15 s.
	Lease time.Duration
	// Logger receives trouble with Redis, and why entries were rejected. The default is [slog.Default].
	Logger *slog.Logger
}

// RejectedList returns the name of the list that keeps the entries of list for which Convert failed, or whose job the
// queue can never accept. Nothing removes them.
func RejectedList(list string) string { return sibling(list, "rejected") }

// sibling names a key in the same slot as list.
func sibling(list, role string) string {
	slot, suffix := cluster.Slot(list), ":fairshard-"+role
	name := list + suffix
	if !strings.ContainsAny(list, "{}") {
		name = "{" + list + "}" + suffix
	}
	// A name with a stray brace cannot be a hash tag, so another has to be found.
	for tag := 0; cluster.Slot(name) != slot; tag++ {
		name = "{" + strconv.Itoa(tag) + "}" + list + suffix
	}
	return name
}

type bridge struct {
	Options
	client *cluster.Client
	queue  *fairshard.Queue
	keys   []string
	id     string
}

// Run moves entries from a list into q, at least once each and oldest first, until ctx ends. It then finishes the
// entries in hand and returns nil. rdb has the list, and need not be the queue's Redis.
//
// It rides out trouble with either Redis. While an entry's tenant is at its MaxBacklog, the list waits. Run fails only
// if an option is invalid, the key is not a list, or the queue is closed.
func Run(ctx context.Context, rdb redis.UniversalClient, list string, q *fairshard.Queue, options Options) error {
	if err := run(ctx, rdb, list, q, options); err != nil {
		return fmt.Errorf("bridge from %.128q: %w", list, err)
	}
	return nil
}

func run(ctx context.Context, rdb redis.UniversalClient, list string, q *fairshard.Queue, options Options) error {
	switch {
	case list == "" || q == nil:
		return fmt.Errorf("%w: it needs a list and a queue", fairshard.ErrInvalid)
	case options.Lease != 0 && options.Lease < minLease:
		return fmt.Errorf("%w: Lease is %v; use at least %v", fairshard.ErrInvalid, options.Lease, minLease)
	}
	client, err := cluster.New(rdb)
	if err != nil {
		return err
	}
	defer client.Close()
	options.Lease, options.Logger = cmp.Or(options.Lease, defaultLease), cmp.Or(options.Logger, slog.Default()).With("list", list)
	if options.Convert == nil {
		options.Convert = func(entry []byte) (fairshard.Job, error) { return fairshard.Job{Payload: entry}, nil }
	}
	b := &bridge{
		Options: options, client: client, queue: q, id: rand.Text(),
		keys: []string{list, sibling(list, "held"), sibling(list, "loan"), RejectedList(list)},
	}

	for ctx.Err() == nil {
		moved, err := b.step(ctx)
		pause := idlePause
		switch {
		case errors.Is(err, fairshard.ErrClosed), errors.Is(err, fairshard.ErrWrongType), errors.Is(err, fairshard.ErrLayout):
			return err
		case err != nil && ctx.Err() == nil:
			b.Logger.Warn("cannot move entries to the queue; will retry", "error", err)
			pause = errorPause
		case moved:
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return nil
}

// step takes, enqueues and settles one loan. Each part has a third of the lease.
func (b *bridge) step(ctx context.Context) (moved bool, err error) {
	token, pop := rand.Text(), "RPOP"
	if b.PushedRight {
		pop = "LPOP"
	}
	// Stopping half way would leave the entries to be repeated.
	ctx = context.WithoutCancel(ctx)
	entries, err := b.call(ctx, takeScript, b.id, token, strconv.FormatInt(b.Lease.Milliseconds(), 10), pop)
	if err != nil || len(entries) == 0 {
		return false, err
	}
	marks, enqueueErr := b.enqueue(ctx, entries)
	_, err = b.call(ctx, settleScript, token, string(marks))
	return true, errors.Join(enqueueErr, err)
}

func (b *bridge) call(ctx context.Context, script *cluster.Script, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, b.Lease/3)
	defer cancel()
	reply, err := b.client.Retry(ctx, cluster.Call{Script: script, Keys: b.keys, Args: args})
	return reply.Values, err
}

// enqueue returns a mark for each entry, and why the first that is kept was not accepted.
func (b *bridge) enqueue(ctx context.Context, entries []string) (marks []byte, first error) {
	marks = make([]byte, len(entries))
	reject := func(i int, err error) {
		marks[i] = rejected
		b.Logger.Error("entry rejected", "kept_in", b.keys[3], "error", err)
	}
	jobs, positions := make([]fairshard.Job, 0, len(entries)), make([]int, 0, len(entries))
	for i, entry := range entries {
		if job, err := b.Convert([]byte(entry)); err != nil {
			reject(i, err)
		} else {
			jobs, positions = append(jobs, job), append(positions, i)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, b.Lease/3)
	defer cancel()
	receipts, _ := b.queue.EnqueueBatch(ctx, jobs) // Each receipt has its own error.
	for j, receipt := range receipts {
		switch i := positions[j]; {
		case receipt.Err == nil:
			marks[i] = done
		case errors.Is(receipt.Err, fairshard.ErrInvalid), errors.Is(receipt.Err, fairshard.ErrBatchClosed):
			reject(i, receipt.Err)
		default:
			marks[i], first = kept, cmp.Or(first, receipt.Err)
		}
	}
	return marks, first
}
