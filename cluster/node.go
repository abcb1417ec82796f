package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// maxScripts bounds the connections that run scripts on one node at a time.
const maxScripts = 128

// node is one server and the connections to it.
type node struct {
	client   *Client
	addr     string
	resolved atomic.Pointer[redis.Options] // set by the first dial
	scripts  chan struct{}                 // a semaphore of maxScripts

	deposed atomic.Bool // it was a primary, and the latest view says that it is not
	lagging atomic.Bool // its replicas have lately failed to confirm a write
	links   linkHistory

	mu    sync.Mutex
	conns []*conn // every open connection
	idle  []*conn // those not in use, the most recently used last
}

// usage describes an exchange to the watchdog. The zero value is an idle connection.
type usage struct {
	wires    *sync.Pool
	primary  bool  // the exchange is pointless unless the node is a primary
	expected ticks // silence that is normal, as in a blocking command
	patience ticks // further silence after which it is abandoned; 0 for the default
	transfer ticks // added to patience for a large request or a wait for replicas
}

func (n *node) options() *redis.Options {
	if n.resolved.Load() == nil {
		n.resolved.CompareAndSwap(nil, n.client.options(n.addr))
	}
	return n.resolved.Load()
}

// exchange runs talk on a connection that nothing else is using. talk returns a
// replyError only if it left the connection fit for another exchange, or
// aborted it. That error is passed on as it is; any other becomes ErrUnknown.
func (n *node) exchange(ctx context.Context, use usage, talk func(*wire) error) error {
	cn, err := n.acquire(ctx, use)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		n.release(cn)
		return nodeError(ErrUnavailable, n.addr, err)
	}
	w := use.wires.Get().(*wire)
	w.attach(cn)
	stop := context.AfterFunc(ctx, cn.cancel)
	err = talk(w)
	if !stop() {
		cn.cancel()
	}
	w.attach(nil)
	use.wires.Put(w)

	if _, refused := err.(replyError); err != nil && !refused { //nolint:errorlint // talk returns it bare
		err = nodeError(ErrUnknown, n.addr, n.fail(ctx, cn, use, err))
	}
	n.release(cn)
	return err
}

// fail closes cn, which met err, and returns the reason behind err.
func (n *node) fail(ctx context.Context, cn *conn, use usage, err error) error {
	cn.abort(err)
	if ctx.Err() == nil {
		// What broke one connection has probably broken its neighbours.
		n.retireConns()
		err = context.Cause(cn.ctx)
	} else {
		err = ctx.Err()
	}
	// A deadline shorter than the watchdog's may be the only sign of a frozen node.
	if use.primary && !errors.Is(err, context.Canceled) {
		n.client.doubt()
	}
	return err
}

func (n *node) acquire(ctx context.Context, use usage) (*conn, error) {
	if use.primary && n.deposed.Load() {
		return nil, nodeError(ErrUnavailable, n.addr, errDeposed)
	}
	n.mu.Lock()
	for len(n.idle) > 0 {
		last := len(n.idle) - 1
		cn := n.idle[last]
		n.idle = slices.Delete(n.idle, last, last+1)
		if cn.reusable() {
			cn.use = use
			cn.quiet.Store(0)
			n.mu.Unlock()
			return cn, nil
		}
		cn.cancel()
	}
	n.mu.Unlock()
	return n.dial(ctx, use)
}

// dial connects in another goroutine, since a caller's dialer or credentials
// provider may not heed its context.
func (n *node) dial(ctx context.Context, use usage) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, nodeError(ErrUnavailable, n.addr, err)
	}
	cn := newConn(n.client.ctx)
	cn.use = usage{wires: use.wires, primary: use.primary}
	ready := make(chan error, 1)
	if !n.client.open(n, cn, ready) {
		cn.cancel()
		return nil, ErrClosed
	}
	var err error
	select {
	case err = <-ready:
	case <-cn.ctx.Done():
		err = context.Cause(cn.ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, connectError(n.addr, n.fail(ctx, cn, use, err))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	cn.use = use
	cn.quiet.Store(0)
	return cn, nil
}

func (n *node) release(cn *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !cn.reusable() {
		cn.cancel()
		return
	}
	cn.use = usage{}
	cn.quiet.Store(0)
	n.idle = append(n.idle, cn)
}

// depose has the watchdog abandon the calls that n is not about to answer.
func (n *node) depose() {
	n.deposed.Store(true)
	n.retireConns()
	n.links.forget()
}

// retireConns closes the idle connections, and those in use once they are released.
func (n *node) retireConns() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, cn := range n.conns {
		cn.expired = true
	}
	for _, cn := range n.idle {
		cn.cancel()
	}
	n.idle = nil
}

// The uses of a query: for any node, or on behalf of a call to a primary.
var (
	askAnyone  = usage{wires: smallWires}
	askPrimary = usage{wires: smallWires, primary: true}
)

// query sends commands that change nothing, in one round trip. An error reply
// is a value.
func (n *node) query(ctx context.Context, use usage, commands ...[]string) ([]value, error) {
	replies := make([]value, len(commands))
	var broken error
	talk := func(w *wire) error {
		for _, command := range commands {
			w.command(command...)
		}
		broken = w.flush()
		for i := 0; i < len(replies) && broken == nil; i++ {
			replies[i], broken = w.readValue()
		}
		return broken
	}
	err := n.exchange(ctx, use, talk)
	if errors.Is(err, ErrUnknown) && !errors.Is(err, errSilent) {
		// The server may only have closed an idle connection.
		err = n.exchange(ctx, use, talk)
	}
	switch {
	case err == nil:
		return replies, nil
	case !errors.Is(err, ErrUnknown):
		return nil, err
	case errors.Is(err, errSilent):
		broken = errSilent
	case errors.Is(err, ErrClosed):
		return nil, ErrClosed
	case ctx.Err() != nil:
		broken = ctx.Err()
	}
	return nil, nodeError(ErrUnavailable, n.addr, broken)
}
