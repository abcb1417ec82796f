package cluster

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	minBackoff = 5 * time.Millisecond
	maxBackoff = 200 * time.Millisecond

	// A try waits firstWait for replicas. Retry doubles that while they lag,
	// since a resend gives them still more to catch up with.
	firstWait = time.Second
	maxWait   = 4 * time.Second
	// strayWait is how long the WAIT behind a refused script may take before
	// its connection is given up.
	strayWait = 20 * time.Millisecond
)

// Script is a Lua script. It is loaded on each node as needed.
type Script struct {
	name, source, sha string
}

// NewScript returns a script. Its name appears in errors.
func NewScript(name, source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{name: name, source: source, sha: hex.EncodeToString(sum[:])}
}

// Confirmation says which replicas must have a call's writes before it succeeds.
type Confirmation int

const (
	// ConfirmOff does not wait for replicas.
	ConfirmOff Confirmation = iota
	// ConfirmLive waits for every live replica. A primary with none accepts alone.
	ConfirmLive
	// ConfirmRequired is like ConfirmLive, but a primary with no live replica is
	// not called, and the error is [ErrNoReplica].
	ConfirmRequired
)

// Call is one run of a script. Its keys share a slot. With confirmation, the
// script must write something each time, or WAIT confirms nothing.
type Call struct {
	Script     *Script
	Keys, Args []string
	Confirm    Confirmation
}

// Reply is what a script returned.
type Reply struct {
	// Values are the elements of the script's array, with integers in decimal
	// and nil as "". Short ones share blocks of 4 KiB: clone those kept for long.
	Values []string
	// Replicas is how many replicas confirmed the call.
	Replicas int
}

// Once runs the script at most once. It follows MOVED and loads the script if
// the node lacks it; any other failure is returned at once.
func (c *Client) Once(ctx context.Context, call Call) (Reply, error) {
	return c.try(ctx, &call, firstWait)
}

// Retry runs a script that is safe to repeat, trying again after transient
// refusals, lost replies and unconfirmed writes until ctx ends. If any try may
// have run, the error is an [ErrUnknown] and not an [ErrUnavailable].
func (c *Client) Retry(ctx context.Context, call Call) (Reply, error) {
	var unknown, previous error
	for backoff, wait := minBackoff, firstWait; ; backoff = min(2*backoff, maxBackoff) {
		reply, err := c.try(ctx, &call, wait)
		switch {
		case err == nil:
			return reply, nil
		case errors.Is(err, ErrUnknown):
			unknown = err
		case !errors.Is(err, ErrUnavailable):
			if unknown != nil {
				err = fmt.Errorf("%w; then %w", unknown, err)
			}
			return Reply{}, err
		case previous != nil && ctx.Err() != nil:
			err = previous // it says why, and this one only that time ran out
		}
		if errors.Is(err, errNoWait) || errors.Is(err, ErrClosed) {
			return Reply{}, err
		}
		if errors.Is(err, errLagging) {
			wait = min(2*wait, maxWait)
		}
		previous = err

		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-c.ctx.Done():
		case <-ctx.Done():
			if unknown != nil {
				err = unknown
			}
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w: %w", err, ctx.Err())
			}
			return Reply{}, err
		}
	}
}

func (c *Client) try(ctx context.Context, call *Call, wait time.Duration) (reply Reply, err error) {
	if call.Script == nil {
		return Reply{}, errors.New("the call has no script")
	}
	var key string
	if len(call.Keys) > 0 {
		key = call.Keys[0]
	}
	err = c.route(ctx, key, func(n *node) (err error) {
		reply, err = n.run(ctx, call, wait)
		return err
	})
	if err == nil {
		return reply, nil
	}
	if _, own := err.(*ScriptError); !own { //nolint:errorlint // classify returns it bare
		err = fmt.Errorf("script %s: %w", call.Script.name, err)
	}
	return Reply{}, err
}

// run sends call to n, and has its replicas confirm it.
func (n *node) run(ctx context.Context, call *Call, wait time.Duration) (Reply, error) {
	e := evaluation{call: call}
	size := 0
	for _, arg := range call.Args {
		size += len(arg)
	}
	transfer := time.Duration(size/slowLink) * time.Second
	if call.Confirm != ConfirmOff {
		var err error
		if e.replicas, err = n.liveReplicas(ctx); err != nil {
			return Reply{}, err
		}
		if e.replicas == 0 && call.Confirm == ConfirmRequired {
			return Reply{}, fmt.Errorf("%s: %w", n.addr, ErrNoReplica)
		}
		e.wait = wait + transfer/8
	}

	select {
	case n.scripts <- struct{}{}:
	default:
		select {
		case n.scripts <- struct{}{}:
		case <-ctx.Done():
			return Reply{}, nodeError(ErrUnavailable, n.addr, ctx.Err())
		}
	}
	use := usage{wires: largeWires, primary: true, transfer: ticksIn(transfer + e.wait)}
	err := n.exchange(ctx, use, e.talk)
	if reply, ok := err.(replyError); ok && reply.code() == "NOSCRIPT" { //nolint:errorlint // exchange returns it bare
		e.withSource = true
		err = n.exchange(ctx, use, e.talk)
	}
	<-n.scripts

	if err != nil || e.reply.Replicas >= e.replicas {
		return e.reply, err
	}
	return e.reply, n.unconfirmed(&e)
}

// unconfirmed judges a write that fewer replicas confirmed than were asked to.
func (n *node) unconfirmed(e *evaluation) error {
	if e.waitRefusal.forbidden() {
		return nodeError(ErrUnknown, n.addr, fmt.Errorf("%w: %w", errNoWait, e.waitRefusal))
	}
	n.lagging.Store(true)
	n.client.doubt()
	if e.waitRefusal != "" {
		return nodeError(ErrUnknown, n.addr, e.waitRefusal)
	}
	// The cluster may have given up on the missing replica during the wait.
	if p := n.client.view.Load().primary(n); p != nil && n.client.mode == modeCluster {
		if live := len(p.replicas); e.reply.Replicas >= live && (live > 0 || e.call.Confirm == ConfirmLive) {
			return nil
		}
	}
	return nodeError(ErrUnknown, n.addr, fmt.Errorf("%w: %d of %d in %v", errLagging, e.reply.Replicas, e.replicas, e.wait))
}

// evaluation is the conversation that runs a script and waits for replicas.
type evaluation struct {
	call       *Call
	withSource bool
	replicas   int
	wait       time.Duration

	reply       Reply
	waitRefusal replyError
}

func (e *evaluation) talk(w *wire) (err error) {
	w.header('*', 3+len(e.call.Keys)+len(e.call.Args))
	if e.withSource {
		w.bulks("EVAL", e.call.Script.source)
	} else {
		w.bulks("EVALSHA", e.call.Script.sha)
	}
	w.bulks(strconv.Itoa(len(e.call.Keys)))
	w.bulks(e.call.Keys...)
	w.bulks(e.call.Args...)
	if e.replicas > 0 {
		w.command("WAIT", strconv.Itoa(e.replicas), strconv.FormatInt(e.wait.Milliseconds(), 10))
	}
	if err := w.flush(); err != nil {
		return err
	}

	e.reply.Values, err = w.readFlat()
	if e.replicas == 0 {
		return err
	}
	if _, refused := err.(replyError); refused { //nolint:errorlint // readFlat returns it bare
		timer := time.AfterFunc(strayWait, w.conn.cancel)
		if _, broken := w.readValue(); !timer.Stop() || broken != nil {
			w.conn.cancel()
		}
	}
	if err != nil {
		return err
	}
	confirmed, err := w.readValue()
	e.reply.Replicas, e.waitRefusal = confirmed.number(), confirmed.refusal
	return err
}
