package cluster

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

const (
	// minBlock keeps a timeout from rounding down to 0, which means for ever.
	minBlock = 2 * time.Millisecond
	// movePatience is short because giving up on a move costs only a connection.
	movePatience ticks = 8
)

// Move waits up to timeout for source to have an entry, and moves its rightmost
// to the left of destination, which must be in the same slot. It reports false
// if the time ran out. It is never resent. Ending ctx interrupts it at once,
// with an [ErrUnknown]: an entry may have moved.
func (c *Client) Move(ctx context.Context, source, destination string, timeout time.Duration) (moved bool, err error) {
	timeout = max(timeout, minBlock)
	use := usage{wires: smallWires, primary: true, expected: ticksIn(timeout), patience: movePatience}
	err = c.route(ctx, source, func(n *node) error {
		return n.exchange(ctx, use, func(w *wire) (err error) {
			w.command("BLMOVE", source, destination, "RIGHT", "LEFT", strconv.FormatFloat(timeout.Seconds(), 'f', 3, 64))
			if err = w.flush(); err == nil {
				moved, err = w.skipString()
			}
			return err
		})
	})
	if err != nil {
		return false, fmt.Errorf("move from %q to %q: %w", source, destination, err)
	}
	return moved, nil
}
