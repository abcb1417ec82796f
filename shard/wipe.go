package shard

import (
	"context"
	"time"

	"github.com/fairshard/fairshard/cluster"
)

// deleting is the layout of a shard whose keys are being deleted.
const deleting = "deleting"

var (
	evictScript = loadScript("evict")
	purgeScript = loadScript("purge")
	wipeScript  = loadScript("wipe")
)

// Evict takes some of a tenant's running jobs from their consumers, as if their leases had been lost, and returns how
// many. They wait again, with no loss counted.
func (sh *Shard) Evict(ctx context.Context, name string) (int, error) {
	r, err := sh.visit(ctx, evictScript, append(sh.store.arguments(1), name))
	if err != nil {
		return 0, err
	}
	return r.count(), nil
}

// Purge deletes what a tenant's ended jobs left on the shard: IDs, results, batches and resting state. It reads all
// the node's key names, a page at a time, and gives each page the timeout.
func (sh *Shard) Purge(ctx context.Context, name string, timeout time.Duration) error {
	return scour(ctx, timeout, func(ctx context.Context, cursor string) (*reply, error) {
		return sh.visit(ctx, purgeScript, append(sh.store.arguments(3), cursor, globUnder(sh.keys.Prefix), name))
	})
}

// scour scans until a whole pass deletes nothing. One pass is not enough: a cursor means nothing on another node, and
// the slot may move.
func scour(ctx context.Context, timeout time.Duration, page func(ctx context.Context, cursor string) (*reply, error)) error {
	for range 8 {
		if deleted, err := scourOnce(ctx, timeout, page); err != nil || deleted == 0 {
			return err
		}
	}
	return nil // What is still turning up is new.
}

func scourOnce(ctx context.Context, timeout time.Duration, page func(ctx context.Context, cursor string) (*reply, error)) (deleted int, err error) {
	for cursor, first := "", true; first || cursor != ""; first = false {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		r, err := page(ctx, toCursor(cursor))
		cancel()
		if err != nil {
			return deleted, err
		}
		cursor = fromCursor(r.text())
		deleted += r.count()
	}
	return deleted, nil
}

// Wipe deletes every key of the queue, and its name from the list of queues. It gives each call the timeout, and calls
// emptied, from several goroutines, as each shard's jobs are gone. From its start the shards refuse all else; if it
// fails, they go on doing so until it is called again.
func (s *Store) Wipe(ctx context.Context, timeout time.Duration, emptied func(*Shard)) error {
	step := func(ctx context.Context, home string, confirm cluster.Confirmation, args ...string) (*reply, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		call := cluster.Call{Script: wipeScript, Keys: scriptKeys(home), Args: append(s.arguments(3), args...), Confirm: confirm}
		return s.read(s.client.Retry(ctx, call))
	}
	confirm := min(s.config.Confirm, cluster.ConfirmLive)
	everywhere := func(args ...string) error {
		return s.Each(ctx, func(ctx context.Context, sh *Shard) error {
			_, err := step(ctx, sh.keys.Prefix, confirm, args...)
			return err
		})
	}
	keysOf := func(home string) func(context.Context, string) (*reply, error) {
		return func(ctx context.Context, cursor string) (*reply, error) {
			return step(ctx, home, cluster.ConfirmOff, "keys", cursor, globUnder(home))
		}
	}

	if err := everywhere("close"); err != nil {
		return err
	}
	err := s.Each(ctx, func(ctx context.Context, sh *Shard) error {
		err := scour(ctx, timeout, keysOf(sh.keys.Prefix))
		if err == nil {
			emptied(sh)
		}
		return err
	})
	if err != nil {
		return err
	}
	// Live consumers keep listing themselves on the hub, in keys that expire.
	if _, err := scourOnce(ctx, timeout, keysOf(s.hub)); err != nil {
		return err
	}
	if err := everywhere("linger"); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := Unregister(bounded, s.client, s.config.Prefix, s.config.Queue); err != nil {
		return err
	}
	// The hub goes before the shards open, so that a producer which comes back makes the whole queue again.
	if _, err := step(ctx, s.hub, confirm, "end", "hub"); err != nil {
		return err
	}
	return everywhere("end", "shard")
}
