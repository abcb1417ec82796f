package cluster

import (
	"slices"
	"time"
)

// ticks counts the watchdog's rounds. Silence is measured in them, not by the
// clock, so a pause of this process is not held against the server.
type ticks = int64

const (
	tick = 250 * time.Millisecond

	suspectAfter ticks = 3  // unexpected silence that prompts a look at the topology
	deposedAfter ticks = 2  // time for a former primary to send its redirect
	idleAfter    ticks = 40 // how long an unused connection is kept
	minPatience  ticks = 40 // unexpected silence that ends an exchange, unless ReadTimeout is longer

	// slowLink is the rate, in bytes a second, allowed for a request that has
	// left this process and not yet reached the server or its replicas.
	slowLink = 128 << 10
)

var started = time.Now()

func ticksIn(d time.Duration) ticks { return ticks(d/tick) + 1 }

// activity is what a round of the watchdog saw.
type activity struct {
	open    bool // a connection exists
	working bool // a call is in flight
	overdue bool // a call has been waiting for suspiciously long
}

// watch runs for as long as any connection is open.
func (c *Client) watch() {
	// Waking is most of an idle Client's cost, so those of one process wake together.
	timer := time.NewTimer(tick - time.Since(started)%tick)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-timer.C:
			timer.Reset(tick - time.Since(started)%tick)
		}
		seen := c.patrol()
		if !seen.open {
			return
		}
		used := c.used.Swap(false) || seen.working
		switch v := c.view.Load(); {
		case v == nil:
		case c.doubted.Swap(false) || seen.overdue && v.age() > tick:
			c.doubt()
		case used && v.age() > c.viewLifetime():
			c.refreshSoon(false)
		}
	}
}

// patrol checks every node, and forgets those that are of no more use.
func (c *Client) patrol() (seen activity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.view.Load()
	for addr, n := range c.nodes {
		if n.patrol(&seen) {
			seen.open = true
		} else if v != nil && v.primary(n) == nil && c.round == nil {
			delete(c.nodes, addr)
		}
	}
	// A node forgotten while a caller held it comes back here when it is dialled.
	c.strays = slices.DeleteFunc(c.strays, func(n *node) bool { return !n.patrol(&seen) })
	seen.open = seen.open || len(c.strays) > 0
	c.watching = seen.open
	return seen
}

// patrol closes the connections that have been idle or silent for too long, and
// reports whether any remain.
func (n *node) patrol(seen *activity) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	patience, lifetime := n.limits()
	for _, cn := range n.conns {
		cn.age++
		cn.expired = cn.expired || lifetime > 0 && cn.age >= lifetime
		quiet, use := cn.quiet.Add(1), cn.use
		if use.patience == 0 {
			use.patience = patience
		}
		switch {
		case use.wires == nil:
			if quiet > idleAfter || !cn.reusable() {
				cn.cancel()
			}
		case use.primary && quiet >= deposedAfter && n.deposed.Load():
			cn.abort(errDeposed)
		case quiet > use.expected+use.patience+use.transfer:
			cn.abort(errSilent)
		case use.primary:
			seen.working = true
			seen.overdue = seen.overdue || quiet >= use.expected+suspectAfter
		}
	}
	closed := func(cn *conn) bool { return cn.ctx.Err() != nil }
	n.conns = slices.DeleteFunc(n.conns, closed)
	n.idle = slices.DeleteFunc(n.idle, closed)
	return len(n.conns) > 0
}

// limits returns the default patience, and a connection's lifetime or 0.
func (n *node) limits() (patience, lifetime ticks) {
	opt := n.resolved.Load()
	if opt == nil {
		return minPatience, 0
	}
	if opt.ConnMaxLifetime > 0 {
		lifetime = ticksIn(opt.ConnMaxLifetime)
	}
	return max(minPatience, ticksIn(opt.ReadTimeout)), lifetime
}
