package fairshard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard/shard"
)

const (
	firstPause = 5 * time.Millisecond
	lastPause  = 200 * time.Millisecond
)

// parcel is one caller's jobs for one shard. They travel in one call.
type parcel struct {
	items []*shard.Item
	bytes int

	count   int           // of items, which finish lets go of
	done    chan struct{} // closed when the outlet has finished with the items
	err     error
	expires time.Time // zero if the caller's context has a deadline
	left    bool      // its caller has stopped waiting
}

// fits reports whether a call that has some jobs and bytes can take more. An empty call takes anything.
func fits(jobs, bytes, moreJobs, moreBytes int) bool {
	return jobs == 0 || jobs+moreJobs <= shard.MaxCallJobs && bytes+moreBytes <= shard.MaxCallBytes
}

// outlet sends parcels to one shard: at once when it is idle, and otherwise together when the call in flight is back.
type outlet struct {
	producer *shard.Producer
	timeout  time.Duration
	gate     *gate
	pass     pass
	sender   sync.WaitGroup
	expiry   *time.Timer // runs expire

	mu      sync.Mutex
	queued  []*parcel
	flying  []*parcel
	abort   context.CancelFunc // ends the call in flight, or the pause after it
	sending bool
	timing  bool // expiry is set
	closed  bool
	refusal error // why the last call was turned away, if it was
}

func newOutlet(sh *shard.Shard, timeout time.Duration, shared *gate) *outlet {
	o := &outlet{producer: sh.NewProducer(), timeout: timeout, gate: shared, pass: pass{admitted: make(chan struct{}, 1)}}
	o.expiry = time.AfterFunc(timeout, o.expire)
	o.expiry.Stop()
	return o
}

// send returns when the parcel's items hold their results, or with an error that applies to them all.
func (o *outlet) send(ctx context.Context, p *parcel) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.count, p.done = len(p.items), make(chan struct{})
	if _, has := ctx.Deadline(); !has {
		p.expires = time.Now().Add(o.timeout)
	}

	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return ErrClosed
	}
	o.queued = append(o.queued, p)
	if !o.timing && !p.expires.IsZero() {
		o.timing = true
		o.expiry.Reset(o.timeout)
	}
	if !o.sending {
		o.sending = true
		o.sender.Go(o.drain)
	}
	o.mu.Unlock()

	if stop := ctx.Done(); stop != nil {
		select {
		case <-p.done:
			return p.err
		case <-stop:
			o.mu.Lock()
			o.leave(p, ctx.Err())
			o.mu.Unlock()
		}
	}
	<-p.done
	return p.err
}

// leave gives up on a parcel. One that is in flight stays with the call for as long as others wait for that.
func (o *outlet) leave(p *parcel, cause error) {
	if i := slices.Index(o.queued, p); i >= 0 {
		o.queued = slices.Delete(o.queued, i, i+1)
		p.finish(o.unsent(cause))
		return
	}
	if p.left || !slices.Contains(o.flying, p) {
		return
	}
	p.left, p.err = true, cause
	if slices.ContainsFunc(o.flying, func(p *parcel) bool { return !p.left }) {
		p.finish(fmt.Errorf("%w: %w", ErrUnknown, cause))
	} else {
		o.abort() // The last to leave stays for the moment that this takes, and learns whether the call was sent.
	}
}

func (o *outlet) unsent(cause error) error {
	if o.refusal == nil {
		return fmt.Errorf("%w: gave up behind an earlier call: %w", ErrUnavailable, cause)
	}
	return fmt.Errorf("%w: %w", o.refusal, cause)
}

func (p *parcel) finish(err error) {
	p.err, p.items = err, nil
	close(p.done)
}

// expire applies the queue's timeout with one timer for the outlet, because one for each call costs too much.
func (o *outlet) expire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, next := time.Now(), o.timeout
	o.timing = false
	for _, p := range slices.Concat(o.flying, o.queued) {
		switch {
		case p.expires.IsZero() || p.left:
		case p.expires.After(now):
			o.timing, next = true, min(next, p.expires.Sub(now))
		default:
			o.leave(p, context.DeadlineExceeded)
		}
	}
	if o.timing {
		o.expiry.Reset(next)
	}
}

func (o *outlet) drain() {
	// A caller that leaves reads its items while the call goes on, so the call works on copies.
	var copies []shard.Item
	var items []*shard.Item
	for pause := firstPause; ; {
		queued := o.keepSending()
		if queued == 0 {
			return
		}
		if queued < gateJobs {
			o.gate.enter(o)
		}
		ctx, cancel := context.WithCancel(context.Background())
		copies = o.load(copies[:0], cancel)
		items = items[:0]
		for i := range copies {
			items = append(items, &copies[i])
		}
		var err error
		if len(items) > 0 {
			err = o.producer.Enqueue(ctx, items)
		}
		if queued < gateJobs {
			o.gate.exit(o, err == nil && len(items) > 0)
		}
		if o.land(copies, err) {
			pause = firstPause
		} else {
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
			pause = min(2*pause, lastPause)
		}
		cancel()
	}
}

// keepSending returns about how many jobs are queued. With none, the sender has to stop.
func (o *outlet) keepSending() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sending = len(o.queued) > 0; !o.sending {
		return 0
	}
	return len(o.queued) - 1 + o.queued[0].count
}

// load puts in flight as many parcels as one call takes, and returns copies of their items.
func (o *outlet) load(copies []shard.Item, abort context.CancelFunc) []shard.Item {
	o.mu.Lock()
	defer o.mu.Unlock()
	bytes := 0
	for _, p := range o.queued {
		if !fits(len(copies), bytes, len(p.items), p.bytes) {
			break
		}
		for _, item := range p.items {
			copies = append(copies, *item)
		}
		o.flying, bytes = append(o.flying, p), bytes+p.bytes
	}
	o.queued = slices.Delete(o.queued, 0, len(o.flying))
	o.abort = abort
	return copies
}

// land hands the call's result to its parcels. It reports false if the call was turned away and they wait again.
func (o *outlet) land(copies []shard.Item, err error) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	again := errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrUnknown)
	if !again {
		o.refusal = nil
	} else if o.refusal == nil || !errors.Is(err, context.Canceled) {
		o.refusal = err
	}
	var waiting []*parcel
	for _, p := range o.flying {
		mine := copies[:p.count]
		copies = copies[p.count:]
		switch {
		case p.items == nil:
		case again && o.closed:
			p.finish(ErrClosed)
		case again && p.left:
			p.finish(o.unsent(p.err))
		case again:
			waiting = append(waiting, p)
		default:
			for i, item := range p.items {
				*item = mine[i]
			}
			if err != nil && p.left {
				p.finish(fmt.Errorf("%w: %w", err, p.err))
			} else {
				p.finish(err)
			}
		}
	}
	clear(o.flying)
	o.flying, o.queued = o.flying[:0], slices.Insert(o.queued, 0, waiting...)
	return !again
}

// close sends what is queued, until ctx ends.
func (o *outlet) close(ctx context.Context) {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	stop := context.AfterFunc(ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, p := range slices.Concat(o.queued, o.flying) {
			o.leave(p, ErrClosed)
		}
	})
	o.sender.Wait()
	stop()
	o.expiry.Stop()
	o.producer.Close(ctx)
}
