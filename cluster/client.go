package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// closeWait bounds how long Close waits for a caller's dialer or callback that
// ignores its context.
const closeWait = time.Second

// Client runs scripts and blocking moves on the primaries of one Redis
// deployment. It is safe for concurrent use.
type Client struct {
	settings
	ctx   context.Context // ends with ErrClosed
	close context.CancelCauseFunc
	tasks sync.WaitGroup

	view     atomic.Pointer[view]
	failover atomic.Pointer[time.Time] // when a primary was last seen to be replaced
	used     atomic.Bool               // a call was routed since the last tick
	doubted  atomic.Bool               // a refresh is owed at the next tick

	mu        sync.Mutex
	nodes     map[string]*node
	strays    []*node // nodes with connections that are no longer in nodes
	watching  bool
	round     *round // the refresh in progress
	nextRound *round // the one to follow it
	lastRound time.Time
	hint      string // where the latest redirect pointed
}

// New returns a Client with the settings of rdb, which may be a cluster,
// Sentinel or single-server client, or the AutoPipeliner of one. It does no
// I/O. rdb stays the caller's, and must stay open while the Client is in use.
func New(rdb redis.UniversalClient) (*Client, error) {
	s, err := settingsOf(rdb)
	if err != nil {
		return nil, err
	}
	c := &Client{settings: s, nodes: map[string]*node{}}
	c.ctx, c.close = context.WithCancelCause(context.Background())
	if c.mode == modeSingle {
		c.view.Store(c.soleView(c.seeds[0]))
	}
	return c, nil
}

// Close interrupts the calls in flight, and ends the Client's connections and
// goroutines. It is safe to repeat, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close(ErrClosed)
	c.mu.Unlock()
	done := make(chan struct{})
	go func() {
		c.tasks.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeWait):
	}
	return nil
}

// node returns the node at addr, without connecting to it.
func (c *Client) node(addr string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[addr]
	if n == nil {
		n = &node{client: c, addr: addr, scripts: make(chan struct{}, maxScripts)}
		c.nodes[addr] = n
	}
	return n
}

// open starts to connect cn under the watchdog's eye, unless the Client is closed.
func (c *Client) open(n *node, cn *conn, ready chan<- error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	n.mu.Lock()
	n.conns = append(n.conns, cn)
	n.mu.Unlock()
	if c.nodes[n.addr] != n && !slices.Contains(c.strays, n) {
		c.strays = append(c.strays, n)
	}
	c.tasks.Go(func() { n.connect(cn, ready) })
	if !c.watching {
		c.watching = true
		c.tasks.Go(c.watch)
	}
	return true
}
