package consumer

import (
	"context"
	"errors"
	"time"
)

// The causes with which a handler's context ends, as [context.Cause] returns them.
var (
	// ErrTimeout means that the attempt has passed its timeout, or the job its deadline.
	ErrTimeout = errors.New("the job ran out of time")
	// ErrShutdown means that the group is stopping, and its grace has run out. An error then costs no attempt.
	ErrShutdown = errors.New("the consumer is stopping")
	// ErrLeaseLost means that the job is, or may soon be, another consumer's. An error then costs no attempt.
	ErrLeaseLost = errors.New("the job's lease was lost")
	// ErrCancelled means that the job was cancelled. It will not run again, whatever the handler returns.
	ErrCancelled = errors.New("the job was cancelled")
)

// jobContext is a handler's context. A timer and a channel cost more than a quick job does, so it makes a real
// context only when a handler first asks whether it has ended. Its run's lock guards it.
type jobContext struct {
	run      *run
	deadline time.Duration // on the engine's clock
	index    int32         // of the job in its run
	ended    bool
	more     *jobExtras
}

// jobExtras is what most jobs never need.
type jobExtras struct {
	real        context.Context //nolint:containedctx // It is what jobContext stands for.
	cancel      context.CancelCauseFunc
	stopTimer   context.CancelFunc
	interrupted error
	result      string
	progressed  bool
}

func (c *jobContext) extras() *jobExtras {
	if c.more == nil {
		c.more = &jobExtras{}
	}
	return c.more
}

func (c *jobContext) Deadline() (time.Time, bool) { return c.run.engine().epoch.Add(c.deadline), true }
func (c *jobContext) Done() <-chan struct{}       { return c.materialize().Done() }
func (c *jobContext) Err() error                  { return c.materialize().Err() }

func (c *jobContext) Value(key any) any {
	c.run.mu.Lock()
	parent := c.run.engine().values
	if c.more != nil && c.more.real != nil {
		parent = c.more.real
	}
	c.run.mu.Unlock()
	return parent.Value(key)
}

func (c *jobContext) materialize() context.Context {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	more := c.extras()
	if more.real == nil {
		deadline, _ := c.Deadline()
		more.real, more.cancel = context.WithCancelCause(c.run.engine().values)
		if more.interrupted != nil || c.ended {
			more.cancel(more.interrupted)
		}
		more.real, more.stopTimer = context.WithDeadlineCause(more.real, deadline, ErrTimeout)
	}
	return more.real
}

// interrupt ends the context for a reason that is not the job's fault. The caller holds the run's lock.
func (c *jobContext) interrupt(cause error) {
	more := c.extras()
	if more.interrupted == nil {
		more.interrupted = cause
	}
	if more.real != nil {
		more.cancel(cause)
	}
}

// end releases the context when its handler has returned, and returns what the attempt left in it.
func (c *jobContext) end() (left jobExtras) {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	if c.ended = true; c.more == nil {
		return left
	}
	if c.more.real != nil {
		c.more.stopTimer()
		c.more.cancel(nil)
	}
	return *c.more
}
