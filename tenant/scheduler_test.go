package tenant_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fairshard/fairshard/tenant"
)

const (
	roundTrip = 500 * time.Microsecond
	slack     = 10 * time.Millisecond
	// tolerance is the fairness bound: how far a tenant's worker time may be from its due, as a part of that.
	tolerance = 0.05
)

// simTenant has jobs without end from the time at which it arrives.
type simTenant struct {
	weight       int
	job, arrives time.Duration
	tag          tenant.Virtual
	started      bool
	worked       time.Duration
}

// simShard serves its tenants against a virtual clock, as the scripts do.
type simShard struct {
	clock   tenant.Virtual
	tenants []*simTenant
}

func (s *simShard) next(now time.Duration) (next *simTenant) {
	for _, t := range s.tenants {
		if t.arrives > now {
			continue
		}
		if !t.started {
			return t
		}
		if next == nil || t.tag < next.tag {
			next = t
		}
	}
	return next
}

type simConsumer struct {
	scheduler *tenant.Scheduler
	free      int
	calling   []bool
}

type simEvent struct {
	at time.Duration
	do func()
}

// simulation is consumers and shards on a fake clock.
type simulation struct {
	now       time.Duration
	events    []simEvent
	shards    []*simShard
	consumers []*simConsumer
	tenants   []*simTenant
	workers   int
	// charge is what a job costs its tenant.
	charge func(*simTenant) time.Duration
}

func newSimulation(seed uint64) *simulation {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{charge: func(t *simTenant) time.Duration { return t.job }}
	for range 1 + random.IntN(8) {
		s.shards = append(s.shards, &simShard{})
	}
	for i := range 2 + random.IntN(6) {
		job := time.Duration([]int{5, 100, 20}[i%3]) * time.Millisecond
		s.add(&simTenant{weight: 1 + random.IntN(4), job: job}, random.IntN(len(s.shards)))
	}
	for range 1 + random.IntN(4) {
		c := &simConsumer{scheduler: tenant.NewScheduler(len(s.shards)), free: 2 + random.IntN(8), calling: make([]bool, len(s.shards))}
		s.consumers, s.workers = append(s.consumers, c), s.workers+c.free
		s.patrol(c)
	}
	return s
}

func (s *simulation) add(t *simTenant, shard int) {
	s.tenants, s.shards[shard].tenants = append(s.tenants, t), append(s.shards[shard].tenants, t)
}

func (s *simulation) after(d time.Duration, do func()) {
	at, _ := slices.BinarySearchFunc(s.events, s.now+d+1, func(e simEvent, at time.Duration) int { return int(e.at - at) })
	s.events = slices.Insert(s.events, at, simEvent{s.now + d, do})
}

// patrol stands for the bells and visits by which a consumer learns of new tenants.
func (s *simulation) patrol(c *simConsumer) {
	for shard, calling := range c.calling {
		if !calling {
			s.call(c, shard, 0)
		}
	}
	s.after(50*time.Millisecond, func() { s.patrol(c) })
}

func (s *simulation) dispatch(c *simConsumer) {
	if shard, found := c.scheduler.Next(slack, func(shard int) bool { return !c.calling[shard] }); found && c.free > 0 {
		s.call(c, shard, c.free)
	}
}

func (s *simulation) call(c *simConsumer, shard, room int) {
	c.calling[shard], c.free = true, c.free-room
	grant := c.scheduler.Begin(shard, room > 0, slack)
	s.after(roundTrip, func() {
		claimed, report := s.serve(s.shards[shard], grant, room)
		c.scheduler.End(shard, report)
		c.calling[shard], c.free = false, c.free+room-len(claimed)
		for _, t := range claimed {
			s.after(t.job, func() {
				t.worked += t.job
				c.free++
				s.dispatch(c)
			})
		}
		s.dispatch(c)
	})
}

func (s *simulation) serve(shard *simShard, grant tenant.Grant, room int) (claimed []*simTenant, report tenant.Report) {
	t := shard.next(s.now)
	if grant.CatchingUp && t != nil && t.started {
		grant.Advance = min(grant.Advance, max(0, t.tag-shard.clock))
	}
	shard.clock += grant.Advance
	granted := shard.clock
	for ; t != nil && len(claimed) < room && (!t.started || t.tag <= granted+grant.Reach); t = shard.next(s.now) {
		if !t.started {
			t.started, t.tag = true, shard.clock
		}
		shard.clock = max(shard.clock, t.tag)
		t.tag += tenant.Virtual(s.charge(t).Microseconds() / int64(t.weight))
		claimed, report.Claimed = append(claimed, t), true
	}
	for _, each := range shard.tenants {
		report.Weight += each.weight
	}
	switch report.Borrowed = shard.clock - granted; {
	case t == nil:
	case t.started:
		report.Standing, report.Lead = tenant.Busy, t.tag-shard.clock
	default:
		report.Standing = tenant.Fresh
	}
	return claimed, report
}

// run returns the worst error in a share, and how busy the workers were, over the next period.
func (s *simulation) run(period time.Duration) (worst, busy float64) {
	began := s.now
	for _, t := range s.tenants {
		t.worked = 0
	}
	for s.now < began+period {
		event := s.events[0]
		s.now, s.events = event.at, s.events[1:]
		event.do()
	}
	var weights, worked float64
	for _, t := range s.tenants {
		weights, worked = weights+float64(t.weight), worked+t.worked.Seconds()
	}
	for _, t := range s.tenants {
		worst = max(worst, math.Abs(t.worked.Seconds()/(worked*float64(t.weight)/weights)-1))
	}
	return worst, worked / period.Seconds() / float64(s.workers)
}

func TestTenantsShareWorkerTimeByWeightAcrossShardsAndConsumers(t *testing.T) {
	for seed := range uint64(20) {
		if worst, busy := newSimulation(seed).run(30 * time.Second); worst > tolerance || busy < 0.85 {
			t.Errorf("seed %d: a share is off by %.1f%%, and workers are %.0f%% busy", seed, 100*worst, 100*busy)
		}
	}
}

// This is the control: the bound must tell fair worker time from fair job counts.
func TestCountingJobsBreaksTheBound(t *testing.T) {
	for seed := range uint64(10) {
		s := newSimulation(seed)
		s.charge = func(*simTenant) time.Duration { return 20 * time.Millisecond }
		if worst, _ := s.run(10 * time.Second); worst < 10*tolerance {
			t.Errorf("seed %d: counting jobs is off by only %.1f%%", seed, 100*worst)
		}
	}
}

func TestLatecomerGetsItsShareAndNoCreditForItsAbsence(t *testing.T) {
	for seed := range uint64(10) {
		s := newSimulation(seed)
		s.run(20 * time.Second)
		s.add(&simTenant{weight: 2, job: 10 * time.Millisecond, arrives: s.now}, int(seed)%len(s.shards))
		if worst, _ := s.run(20 * time.Second); worst > tolerance {
			t.Errorf("seed %d: a share is off by %.1f%%", seed, 100*worst)
		}
	}
}

func TestFreshShardGoesFirstAndDroppedOneNotAtAll(t *testing.T) {
	s := tenant.NewScheduler(3)
	for shard, report := range []tenant.Report{{Standing: tenant.Busy, Lead: 10}, {Standing: tenant.Fresh}, {Standing: tenant.Held}} {
		s.Begin(shard, false, 0)
		s.End(shard, report)
	}
	always := func(int) bool { return true }
	for _, want := range []int{1, 0} {
		if got, found := s.Next(0, always); !found || got != want {
			t.Fatalf("the next shard is %d (found: %t), want %d", got, found, want)
		}
		s.Drop(want)
	}
	if got, found := s.Next(0, always); found {
		t.Errorf("shard %d is next, though none is runnable", got)
	}
}

func TestSchedulerStaysFairWhenItsOwnClockStepsBack(t *testing.T) {
	s, served := tenant.NewScheduler(2), [2]int{}
	var clocks, tags [2]tenant.Virtual
	call := func(shard int, claiming bool) {
		grant := s.Begin(shard, claiming, 0)
		clocks[shard] += grant.Advance
		report := tenant.Report{Standing: tenant.Busy}
		if claiming && tags[shard] <= clocks[shard]+grant.Reach {
			served[shard]++
			tags[shard], report.Claimed = tags[shard]+tenant.Unbounded/8*tenant.Virtual(1+2*shard), true
		}
		report.Lead = tags[shard] - clocks[shard]
		s.End(shard, report)
	}
	call(0, false)
	call(1, false)
	for range 100_000 {
		shard, _ := s.Next(0, func(int) bool { return true })
		call(shard, true)
	}
	if served[0] < 74_990 || served[1] < 24_990 {
		t.Errorf("the shards were served %v times, want 3 to 1", served)
	}
}
