package tenant

import (
	"math"
	"time"
)

// Virtual is time on a shard's virtual clock: microseconds of worker time for a tenant of weight 1.
type Virtual int64

// Unbounded is the reach of a call that has no other shard to leave room for.
const Unbounded Virtual = 1 << 45

// LevelRange is where levels wrap around.
const LevelRange Virtual = 1 << 50

const minSlack Virtual = 1000

// Standing is what a shard has for a consumer.
type Standing int

const (
	// Idle means that no job may run.
	Idle Standing = iota
	// Held means that jobs may run, but this consumer already has its fill of their tenants.
	Held
	// Busy means that jobs may run, when their tenants' turns come.
	Busy
	// Fresh means that the next tenant has just become able to run, and owes nothing.
	Fresh
)

// Runnable reports whether a claim could return a job.
func (s Standing) Runnable() bool { return s >= Busy }

// Grant is a consumer's say in what one call to a shard may claim.
type Grant struct {
	// Advance is added to the shard's clock.
	Advance Virtual
	// CatchingUp says that the shard was taken to be idle, so Advance must not become anyone's credit.
	CatchingUp bool
	// Reach is how far past the clock a tenant's tag may be, and the tenant still be served.
	Reach Virtual
	// Uncontested says that no other shard has work waiting.
	Uncontested bool
	// Level is the furthest that any shard's clock is known to have come, modulo [LevelRange]. A shard that is behind
	// by less than MaxLift catches up. MaxLift is 0 unless the scheduler is levelling.
	Level, MaxLift Virtual
}

// Report is a shard's answer to a [Grant].
type Report struct {
	Standing Standing
	// Lead is how far the next tenant's tag is past the clock.
	Lead Virtual
	// Borrowed is how far the call moved the clock beyond the grant.
	Borrowed Virtual
	// Level is how far the shard's clock has come, on the scale of [Grant.Level].
	Level Virtual
	// Weight is about the sum of the weights of the shard's runnable tenants.
	Weight int
	// Claimed says whether the call returned jobs.
	Claimed bool
}

type shardView struct {
	standing Standing
	granted  Virtual // how far this consumer has moved the shard's clock, on its own scale
	lead     Virtual
	step     Virtual // how far the last claim put off the shard's next turn
	before   Virtual // its turn when the call in flight was sent
	claiming bool
	expected bool
	weight   int
	refusals int
	served   uint64
}

// turn is when the shard is next due. A claim in flight is expected to put it off as far as the last one did.
func (v *shardView) turn() Virtual {
	if v.claiming {
		return v.before + v.step
	}
	return v.granted + v.lead
}

// Scheduler chooses which of a queue's shards one consumer claims from next. It is not safe for concurrent use.
type Scheduler struct {
	shards []shardView
	now    Virtual
	calls  uint64

	level     Virtual
	levelling time.Duration

	weight int // of all the runnable shards
}

// NewScheduler returns a Scheduler for which every shard is idle.
func NewScheduler(shards int) *Scheduler {
	return &Scheduler{shards: make([]shardView, shards)}
}

// SetLevelling has the scheduler carry the leading clock's position from shard to shard, or with 0, stop. In a large
// fleet each consumer's grants reach a shard seconds late, and later for some shards than others; levelling takes out
// the difference. One that exceeds limit, in worker time, has another cause and is left alone.
func (s *Scheduler) SetLevelling(limit time.Duration) { s.levelling = limit }

// Standing returns what the shard last reported.
func (s *Scheduler) Standing(shard int) Standing { return s.shards[shard].standing }

// Expect has the clock wait for a shard that is thought to have work, until it reports. Without that, a consumer
// that has just started would give the first shards it meets the time that belongs to the rest.
func (s *Scheduler) Expect(shard int) { s.shards[shard].expected = true }

// Next returns the runnable shard to claim from, among those for which free is true. It returns false if there is
// none, or if the workers are owed to a shard that is not free. A shard may run ahead of its turn by as much as the
// clock advances while tenants use slack of worker time.
func (s *Scheduler) Next(slack time.Duration, free func(shard int) bool) (int, bool) {
	best, fresh := -1, -1
	owed := Virtual(math.MaxInt64)
	for i := range s.shards {
		view := &s.shards[i]
		switch {
		case !view.standing.Runnable():
		case !free(i):
			owed = min(owed, view.turn())
		case view.standing == Fresh:
			if fresh < 0 || view.served < s.shards[fresh].served {
				fresh = i
			}
		case best < 0 || view.turn() < s.shards[best].turn():
			best = i
		}
	}
	if fresh >= 0 {
		return fresh, true
	}
	return best, best >= 0 && s.shards[best].turn()-s.slack(slack) <= owed
}

func (s *Scheduler) slack(d time.Duration) Virtual {
	if d <= 0 {
		return 0
	}
	return max(minSlack, Virtual(d.Microseconds()/int64(max(s.weight, 1))))
}

// Begin records the start of a call, which may claim jobs or only visit, and returns its grant.
func (s *Scheduler) Begin(shard int, claiming bool, slack time.Duration) Grant {
	view := &s.shards[shard]
	grant := Grant{Advance: max(0, s.now-view.granted), CatchingUp: !view.standing.Runnable(), Reach: Unbounded}
	grant.Level, grant.MaxLift = s.level, min(Unbounded, s.slack(s.levelling))
	view.before = max(view.granted+view.lead, s.now)
	view.granted += grant.Advance
	view.lead -= grant.Advance
	view.claiming = claiming

	rival, contested := s.earliest(shard)
	grant.Uncontested = !contested
	if contested {
		// Turns that keep receding, as they do when jobs overrun, must not leave workers idle for ever.
		patience := s.slack(slack) + minSlack<<min(view.refusals, 30) - minSlack
		grant.Reach = min(Unbounded, max(rival, s.now)+patience-view.granted)
	}
	return grant
}

// End records the answer to the shard's call.
func (s *Scheduler) End(shard int, report Report) {
	view := &s.shards[shard]
	view.granted += report.Borrowed
	if (report.Level-s.level+LevelRange)%LevelRange < LevelRange/2 {
		s.level = report.Level
	}
	view.standing, view.lead = report.Standing, report.Lead
	s.weight, view.weight = s.weight+report.Weight-view.weight, report.Weight
	if report.Standing != Busy {
		view.lead = 0
	}
	if view.claiming {
		s.calls++
		view.served = s.calls
		view.refusals++
		if report.Claimed {
			view.step = max(0, view.granted+view.lead-view.before)
		}
	}
	if report.Claimed || !report.Standing.Runnable() {
		view.refusals = 0
	}
	view.claiming, view.expected = false, false
	s.advance(view.granted)
}

// Drop takes the shard to be idle, because it cannot be reached. It is granted no credit for the time it is away.
func (s *Scheduler) Drop(shard int) {
	view := &s.shards[shard]
	view.standing, view.lead, view.claiming, view.expected = Idle, 0, false, false
	s.weight, view.weight = s.weight-view.weight, 0
	s.advance(view.granted)
}

// advance moves the consumer's clock up to the earliest turn, or with no turn to come, to where a shard left off.
func (s *Scheduler) advance(leftOff Virtual) {
	turn, found := s.earliest(-1)
	if !found {
		turn = leftOff
	}
	s.now = max(s.now, turn)
	if s.now < Unbounded<<10 {
		return
	}
	for i := range s.shards {
		s.shards[i].granted = max(s.shards[i].granted-s.now, -Unbounded)
		s.shards[i].before -= s.now
	}
	s.now = 0
}

func (s *Scheduler) earliest(except int) (turn Virtual, found bool) {
	for i := range s.shards {
		view, at := &s.shards[i], s.now
		if view.standing.Runnable() {
			at = view.turn()
		}
		if i != except && (view.standing.Runnable() || view.expected) && (!found || at < turn) {
			turn, found = at, true
		}
	}
	return turn, found
}
