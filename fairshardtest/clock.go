package fairshardtest

import (
	"errors"
	"strconv"
	"sync"
	"time"
)

// Now returns the time on the queue's clock.
func (q *Queue) Now() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.now
}

// Advance moves the clock forward. Delayed jobs and retries come due, dedupe windows and results expire, and rates
// refill. Every cron tick on the way enqueues its job, as if consumers had been running. No handler is called.
func (q *Queue) Advance(d time.Duration) {
	q.t.Helper()
	if d < 0 {
		q.t.Fatalf("fairshardtest: the clock cannot go back by %v", -d)
	}
	for end := q.Now().Add(d); ; {
		next := q.nextTick()
		if next.IsZero() || next.After(end) {
			q.setClock(end)
			break
		}
		q.setClock(next)
		q.tick()
	}
	// The queue learns the time from a reply.
	_, err := q.Stats(q.t.Context())
	q.must(err)
}

func (q *Queue) setClock(to time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if to.After(q.now) {
		q.server.FastForward(to.Sub(q.now))
		q.server.SetTime(to)
		q.now = to
	}
}

func (q *Queue) nextTick() (next time.Time) {
	q.t.Helper()
	for cron, err := range q.AllCrons(q.t.Context()) {
		q.must(err)
		next = earlier(next, cron.Next)
	}
	return next
}

func (q *Queue) tick() {
	q.t.Helper()
	var visits sync.WaitGroup
	failures := make(chan error, q.Shards())
	q.Store().NewTicker().Tick(q.t.Context(), &visits, func(err error) { failures <- err })
	visits.Wait()
	close(failures)
	var all error
	for err := range failures {
		all = errors.Join(all, err)
	}
	q.must(all)
	q.stored()
}

// nextTimer returns the first time at which a shard has something to do, or zero.
func (q *Queue) nextTimer() (next time.Time) {
	const never = 1 << 53
	for _, sh := range q.Store().Shards() {
		for _, field := range []string{"due", "paused"} {
			micros, _ := strconv.ParseInt(q.server.HGet(sh.Keys().Prefix+"meta", field), 10, 64) // One that is missing is 0.
			if at := time.UnixMicro(micros); micros > 0 && micros < never && (field == "due" || at.After(q.Now())) {
				next = earlier(next, at)
			}
		}
	}
	return next
}

// earlier takes a zero a to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
