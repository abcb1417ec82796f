package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// refreshGap spaces the refreshes that no caller waits for.
	refreshGap = 100 * time.Millisecond
	// lookupTimeout bounds the wait for Sentinel or a ClusterSlots callback once
	// there is a view, so that a lookup stuck on a frozen primary is repeated.
	lookupTimeout = 2 * time.Second
	// refreshTimeout bounds any other refresh.
	refreshTimeout = 15 * time.Second
	// dialLimit lets go-redis exhaust its retries on a frozen sentinel: it turns
	// to another only if the context is still live by then.
	dialLimit = time.Minute
)

// round is one refresh of the view, shared by everyone who asked for it.
type round struct {
	careful bool // take a second node's opinion
	done    chan struct{}
	view    *view
	err     error
}

// viewLifetime is how old the view of a Client in use may get. A cluster's
// former primaries redirect or refuse, but Sentinel's can carry on unaware.
func (c *Client) viewLifetime() time.Duration {
	switch {
	case c.mode != modeCluster:
		return time.Second - tick/2
	case c.sinceFailover() < 2*time.Second:
		return 0 // replicas are turning to the new primary
	}
	return 3*time.Second - tick/2
}

func (c *Client) sinceFailover() time.Duration {
	if at := c.failover.Load(); at != nil {
		return time.Since(*at)
	}
	return math.MaxInt64
}

// refresh returns a view taken after it was called.
func (c *Client) refresh(ctx context.Context) (*view, error) {
	c.mu.Lock()
	if c.ctx.Err() != nil {
		c.mu.Unlock()
		return nil, ErrClosed
	}
	if c.mode == modeSingle {
		c.mu.Unlock()
		return c.view.Load(), nil
	}
	r := c.schedule(true)
	c.mu.Unlock()
	select {
	case <-r.done:
		return r.view, r.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: no node has described the topology: %w", ErrUnavailable, ctx.Err())
	}
}

// doubt notes a sign that the view is wrong.
func (c *Client) doubt() { c.refreshSoon(true) }

// refreshSoon starts a refresh in the background, unless one is under way or
// has just ended. A careful one is then left to the watchdog.
func (c *Client) refreshSoon(careful bool) {
	if c.mode == modeSingle {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
	case c.round == nil && time.Since(c.lastRound) >= refreshGap:
		c.schedule(careful)
	case careful:
		c.doubted.Store(true)
	}
}

// schedule returns a round that has not yet asked anyone. c.mu is held.
func (c *Client) schedule(careful bool) *round {
	if c.nextRound != nil {
		return c.nextRound
	}
	r := &round{careful: careful, done: make(chan struct{})}
	if c.round != nil {
		c.nextRound = r
		return r
	}
	c.round = r
	c.tasks.Go(func() {
		for r := r; r != nil; {
			r.view, r.err = c.discover(r.careful)
			r = c.finish(r)
		}
	})
	return r
}

// finish publishes r's view and returns the next round, if any.
func (c *Client) finish(r *round) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		r.view, r.err = nil, ErrClosed
	}
	if r.err == nil {
		for _, p := range r.view.primaries {
			p.node.deposed.Store(false)
		}
		if old := c.view.Swap(r.view); old != nil {
			for _, p := range old.primaries {
				if r.view.primary(p.node) == nil {
					p.node.depose()
					c.failover.Store(new(time.Now()))
				}
			}
		}
	}
	close(r.done)
	c.round, c.nextRound, c.lastRound = c.nextRound, nil, time.Now()
	return c.round
}

func (c *Client) discover(careful bool) (*view, error) {
	if c.mode == modeCluster {
		ctx, cancel := context.WithTimeout(c.ctx, refreshTimeout)
		defer cancel()
		return c.surveyCluster(ctx, careful)
	}

	// The caller's dialer or callback may not heed its context.
	answers := make(chan answer, 1)
	c.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, dialLimit)
		defer cancel()
		v, err := c.lookUp(ctx)
		answers <- answer{view: v, err: err}
	})
	timeout := lookupTimeout
	if c.view.Load() == nil {
		timeout = refreshTimeout
	}
	select {
	case a := <-answers:
		if a.err != nil {
			return nil, connectError("the primary", a.err)
		}
		return a.view, nil
	case <-time.After(timeout):
		return nil, fmt.Errorf("%w: the primary was not found in %v", ErrUnavailable, timeout)
	case <-c.ctx.Done():
		return nil, ErrClosed
	}
}

// lookUp finds the primaries through the caller's go-redis client.
func (c *Client) lookUp(ctx context.Context) (*view, error) {
	if c.mode == modeSentinel {
		// go-redis shows which primary Sentinel names only by dialling it.
		opt := c.options("")
		socket, err := opt.Dialer(ctx, opt.Network, opt.Addr)
		if err != nil {
			return nil, err
		}
		defer closeSocket(socket)
		return c.soleView(remoteAddr(socket)), nil
	}
	slots, err := c.slots(ctx)
	if err != nil {
		return nil, err
	}
	var assignments []assignment
	for _, slot := range slots {
		if len(slot.Nodes) > 0 {
			assignments = append(assignments, assignment{slot.Start, slot.End, slot.Nodes[0].Addr})
		}
	}
	if len(assignments) == 0 {
		return nil, errors.New("ClusterSlots returned no nodes")
	}
	return c.newView(assignments), nil
}
