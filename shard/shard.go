package shard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fairshard/fairshard/cluster"
)

// Shard is one hash slot's part of a queue. It is safe for concurrent use.
type Shard struct {
	store    *Store
	index    int
	keys     Keys
	declared []string
}

// Index returns the shard's number, from 0.
func (sh *Shard) Index() int { return sh.index }

// Keys returns the names of the shard's keys.
func (sh *Shard) Keys() Keys { return sh.keys }

// Wait blocks until the shard may have work, and reports false if the timeout came first. Whatever it moves to the
// processing list stays there, safe, for the next exchange to pick up.
func (sh *Shard) Wait(ctx context.Context, timeout time.Duration) (bool, error) {
	return sh.store.client.Move(ctx, sh.keys.Ready, sh.keys.Processing, timeout)
}

// sender is [cluster.Client.Once] or [cluster.Client.Retry].
type sender func(context.Context, cluster.Call) (cluster.Reply, error)

// write runs a script that stores jobs or settings, until it has been confirmed. It must be safe to repeat, and
// write something each time.
func (sh *Shard) write(ctx context.Context, script *cluster.Script, args arguments) (*reply, error) {
	return sh.run(ctx, sh.store.client.Retry, cluster.Call{Script: script, Args: args, Confirm: sh.store.config.Confirm}, true)
}

// visit runs a script that is safe to repeat, and has nothing to do on a shard that is not in Redis: the reply is
// then empty.
func (sh *Shard) visit(ctx context.Context, script *cluster.Script, args arguments) (*reply, error) {
	return sh.run(ctx, sh.store.client.Retry, cluster.Call{Script: script, Args: args}, false)
}

// run sends a call. A shard is not in Redis if its queue was deleted or the server lost its data. It comes back only
// when there is something to store: by this call, or on its ready list.
func (sh *Shard) run(ctx context.Context, send sender, call cluster.Call, stores bool) (*reply, error) {
	call.Keys = sh.declared
	for restored := false; ; restored = true {
		r, err := sh.store.read(send(ctx, call))
		if err == nil {
			return r, nil
		}
		var refusal *cluster.ScriptError
		switch {
		case !errors.As(err, &refusal):
			return nil, err
		case refusal.Code == "LAYOUT" && refusal.Text == deleting:
			return nil, fmt.Errorf("%w: it is being deleted; if that was interrupted, delete it again", ErrNoQueue)
		case refusal.Code == "LAYOUT":
			return nil, fmt.Errorf("%w: shard %d has %s (format:shards:epoch), not %s; open the queue again", ErrLayout, sh.index, refusal.Text, sh.store.layout)
		case refusal.Code != "ABSENT" || restored:
			return nil, err
		case !stores && refusal.Text == "empty":
			return &reply{}, nil
		}
		if err := sh.restore(ctx); err != nil {
			return nil, err
		}
	}
}

func (sh *Shard) restore(ctx context.Context) error {
	s, create := sh.store, 0
	if s.config.Create {
		create = len(s.shards)
	}
	_, layout, err := s.readLayout(ctx, create)
	if err != nil {
		return err
	}
	if layout != s.layout {
		return fmt.Errorf("%w: it was made again as %s (format:shards:epoch), not %s; open it again", ErrLayout, layout, s.layout)
	}
	if err := s.reissue(ctx); err != nil {
		return err
	}
	return sh.establish(ctx)
}

func (sh *Shard) establish(ctx context.Context) error {
	args := sh.store.arguments(2)
	args.count(len(sh.store.shards))
	args.count(sh.index)
	_, err := sh.store.client.Retry(ctx, cluster.Call{Script: establishScript, Keys: sh.declared, Args: args})
	return err
}
