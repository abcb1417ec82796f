package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

// Reason is why a tenant or a job is not starting.
type Reason string

// The reasons. Where several hold, the one given is what has to change first.
const (
	ReasonQueuePaused Reason = "queue_paused"
	ReasonPaused      Reason = "paused"
	ReasonNoConsumer  Reason = "no_consumer"
	ReasonAtCap       Reason = "at_cap"
	ReasonThrottled   Reason = "throttled"
	ReasonTurn        Reason = "turn" // nothing holds it back but the others' share
	ReasonBehindKey   Reason = "behind_key"
	ReasonRetrying    Reason = "retrying"
	ReasonScheduled   Reason = "scheduled"
	ReasonRunning     Reason = "running"
	ReasonDead        Reason = "dead"
	ReasonEnded       Reason = "ended"
	ReasonIdle        Reason = "idle" // the tenant has nothing to run
)

// Explanation says why a tenant or a job is not starting.
type Explanation struct {
	Reason Reason `json:"reason"`
	// Text is for people, and has the remedy if there is one. Users' text in it is quoted as Go does.
	Text string `json:"text"`
	// Until is when the reason ends by itself, if that is known.
	Until time.Time `json:"until,omitzero"`
	// Consumer holds a running job. It has only an ID if it is no longer alive.
	Consumer *Consumer `json:"consumer,omitempty"`
	// Ahead counts the jobs before this one on its key.
	Ahead int `json:"ahead,omitempty"`
}

func because(reason Reason, until time.Time, format string, values ...any) Explanation {
	return Explanation{Reason: reason, Until: until, Text: fmt.Sprintf(format, values...)}
}

// standing is how a tenant stands on one shard.
type standing struct {
	shard.TenantReport
	queuePausedUntil time.Time
}

func readStanding(ctx context.Context, sh *shard.Shard, name string) (standing, error) {
	stats, err := sh.Stats(ctx)
	if err != nil {
		return standing{}, err
	}
	report, err := reportOn(ctx, sh, name)
	return standing{TenantReport: report, queuePausedUntil: stats.PausedUntil}, err
}

// situation is what the hub adds to an explanation, which can do without.
type situation struct {
	now                           time.Time
	controls                      fairshard.Controls
	consumers                     []Consumer
	controlsKnown, consumersKnown bool
}

func (q *Queue) situation(ctx context.Context, name string) (s situation) {
	var beside sync.WaitGroup
	beside.Go(func() {
		consumers, err := q.Consumers(ctx)
		s.consumers, s.consumersKnown = consumers, err == nil
	})
	controls, err := q.Controls(ctx, name)
	beside.Wait()
	s.controls, s.controlsKnown, s.now = controls, err == nil, q.store.Now()
	return s
}

func (s *situation) deserted() bool { return s.consumersKnown && len(s.consumers) == 0 }

var noConsumer = Explanation{Reason: ReasonNoConsumer, Text: "No consumer of this queue is alive. Start one."}

// moment gives a time, and how far off it is.
func (s *situation) moment(t time.Time) string {
	stamp := t.UTC().Format(time.DateTime) + " UTC"
	if t.After(s.now) {
		return fmt.Sprintf("%s (in %v)", stamp, seconds(t.Sub(s.now)))
	}
	return fmt.Sprintf("%s (%v ago)", stamp, seconds(s.now.Sub(t)))
}

func (s *situation) explainPause(t *standing) (Explanation, bool) {
	reason, subject, until := ReasonPaused, "tenant", t.Until
	if !t.queuePausedUntil.IsZero() {
		reason, subject, until = ReasonQueuePaused, "queue", pauseEnding(t.queuePausedUntil).Until
	} else if t.Hold != shard.HoldPaused {
		return Explanation{}, false
	}
	if until.IsZero() {
		return because(reason, until, "The %s is paused. Resume it to let jobs start.", subject), true
	}
	return because(reason, until, "The %s is paused until %s. Resume it to let jobs start sooner.", subject, s.moment(until)), true
}

// explainWait is for a job that is in its lane.
func (s *situation) explainWait(t *standing) Explanation {
	if paused, is := s.explainPause(t); is {
		return paused
	}
	limits := s.controls.Effective
	switch {
	case s.deserted():
		return noConsumer
	case t.Hold == shard.HoldCapped && t.Spread && s.controlsKnown:
		return because(ReasonAtCap, time.Time{}, "The tenant runs this shard's slice of its MaxConcurrency of %d. Wait for a job to end, or raise the limit.", limits.MaxConcurrency)
	case t.Hold == shard.HoldCapped:
		return because(ReasonAtCap, time.Time{}, "The tenant is at its MaxConcurrency, with %d running. Wait for a job to end, or raise the limit.", t.Running)
	case t.Hold == shard.HoldThrottled && s.controlsKnown:
		return because(ReasonThrottled, t.Until, "The tenant is at its Rate of %g a second, and may next start a job in %v. Raise the limit to go faster.", limits.Rate, seconds(t.Until.Sub(s.now)))
	case t.Hold == shard.HoldThrottled:
		return because(ReasonThrottled, t.Until, "The tenant is at its Rate. Raise the limit to go faster.")
	}
	var workers, busy int
	for _, c := range s.consumers {
		workers, busy = workers+c.Concurrency, busy+c.Busy
	}
	turn := because(ReasonTurn, time.Time{}, "No pause or limit applies: the tenant's jobs start in order, as its share of the workers allows.")
	if workers > 0 {
		turn.Text += fmt.Sprintf(" %d of %d workers are busy. Add workers or raise its Weight to go faster.", busy, workers)
	}
	return turn
}

func (s *situation) explainTenant(load *TenantLoad, t *standing) Explanation {
	if paused, is := s.explainPause(t); is {
		return paused
	}
	switch {
	case load.Waiting > load.Blocked:
		return s.explainWait(t)
	case load.Backlog+load.Running == 0:
		return because(ReasonIdle, time.Time{}, "The tenant has no job to run.")
	case s.deserted():
		return noConsumer
	case load.Blocked > 0:
		return because(ReasonBehindKey, time.Time{}, "All its waiting jobs (%d) are behind earlier ones with the same key, of which %d are running and up to %d are delayed or retrying.", load.Blocked, load.Running, load.Scheduled)
	case load.Running > 0:
		return because(ReasonRunning, time.Time{}, "Every job of the tenant that is due is running.")
	}
	return because(ReasonScheduled, time.Time{}, "All its jobs (%d) are delayed or waiting to retry.", load.Scheduled)
}

func (s *situation) explainJob(job *shard.Found, t *standing) Explanation {
	record := &job.Record
	switch {
	case !exists(job):
		return because(ReasonEnded, time.Time{}, "The job ended as %s at %s.", job.State, s.moment(job.At))
	case job.State == Dead:
		return because(ReasonDead, time.Time{}, "The job became a dead letter at %s: %.200q. Redrive it to try again.", s.moment(job.At), record.Error)
	case job.State == Blocked:
		behind := because(ReasonBehindKey, time.Time{}, "The job is number %d in line for key %.200q, and runs when those before it have ended. List that key's jobs to see the first.", job.Ahead+1, record.Key)
		behind.Ahead = job.Ahead
		return behind
	case job.State == Running:
		return s.explainRunning(job.Consumer)
	case job.State == Waiting || !job.At.After(s.now):
		return s.explainWait(t)
	case record.Attempts > 0:
		return because(ReasonRetrying, job.At, "Attempt %d failed: %.200q. The next is due at %s.", record.Attempts, record.Error, s.moment(job.At))
	}
	return because(ReasonScheduled, job.At, "The job is due at %s.", s.moment(job.At))
}

func (s *situation) explainRunning(id string) Explanation {
	running := Explanation{Reason: ReasonRunning, Consumer: &Consumer{ID: id}, Text: fmt.Sprintf("The job is running on consumer %s.", id)}
	i := slices.IndexFunc(s.consumers, func(c Consumer) bool { return c.ID == id })
	switch {
	case i >= 0:
		running.Consumer = &s.consumers[i]
		running.Text = fmt.Sprintf("The job is running on consumer %s, process %d on %q.", id, running.Consumer.PID, running.Consumer.Host)
	case s.deserted():
		running.Reason = ReasonNoConsumer
		running.Text = fmt.Sprintf("Consumer %s claimed the job, and no consumer is alive now. Start one, and it will recover the job.", id)
	case s.consumersKnown:
		running.Text = fmt.Sprintf("Consumer %s claimed the job, and is no longer listed. If it has died, another recovers the job when its lease has ended.", id)
	}
	return running
}
