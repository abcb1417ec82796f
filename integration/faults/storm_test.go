package faults

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

var (
	soak = flag.Duration("soak", 0, "how long TestRandomFaults goes on; the default is three faults")
	seed = flag.Uint64("seed", 0, "the seed of TestRandomFaults' choices; the default is 1, or with -soak a new one")
)

// storm is a workload, its consumers, and the faults that can be thrown at them.
type storm struct {
	*workload

	producer *fairshard.Queue
	random   *rand.Rand
	worker   worker
	children []*child
	lossy    atomic.Bool
}

// newStorm runs the workload on two consumer processes and one here. This process's replies can be dropped.
func newStorm(r *rig, seed uint64, lease time.Duration) *storm {
	s := &storm{random: rand.New(rand.NewPCG(seed, 0)), worker: worker{Lease: lease}}
	q := r.openThrough(func(e harness.Exchange) harness.Verdict {
		if s.lossy.Load() {
			return dropOneIn(8, e)
		}
		return harness.Pass
	})
	r.consume(q, s.worker)
	s.children = []*child{r.spawn(s.worker), r.spawn(s.worker)}
	s.producer, s.workload = q, r.startWorkload(q)
	s.awaitProgress()
	return s
}

// pause waits for between half of most and all of it.
func (s *storm) pause(most time.Duration) {
	time.Sleep(most/2 + time.Duration(s.random.Int64N(int64(most/2))))
}

// shard picks a victim, favouring the shard that has the features.
func (s *storm) shard() int { return max(0, s.random.IntN(2*shards)-shards) }

func (s *storm) replaceConsumer(end func(*child)) {
	i := s.random.IntN(len(s.children))
	end(s.children[i])
	s.children[i] = s.spawn(s.worker)
}

// failOver hurts a shard's primary, lets its replica take over, and has the old primary rejoin.
func (s *storm) failOver(shard int, hurt func(primary, replica *harness.Node) (heal func() error)) {
	primary := s.primaryOf(shard)
	replica := s.replicaOf(primary)
	heal := hurt(primary, replica)
	s.must(replica.AwaitPromotion(s.ctx))
	s.pause(time.Second)
	s.must(heal())
	s.eventually(func() error { return primary.Follows(s.ctx, replica) })
	s.awaitReplicas()
}

// awaitReplicas returns once the servers are whole and the producer knows it. For a moment after a replica is back,
// enqueues are still accepted without it and say so, and the promise does not cover those.
func (s *storm) awaitReplicas() {
	s.must(s.servers.Settle(s.ctx))
	s.eventually(func() error {
		topology, err := s.producer.Store().Client().Topology(s.ctx)
		for _, primary := range topology.Primaries {
			if len(primary.Replicas) == 0 {
				return fmt.Errorf("the producer counts no replica of %s", primary.Addr)
			}
		}
		return err
	})
}

// faults each hurt a shard or the consumers, and leave the servers whole again.
var faults = map[string]func(s *storm, shard int){
	"consumer killed":  func(s *storm, _ int) { s.replaceConsumer(func(c *child) { c.kill() }) },
	"consumer stopped": func(s *storm, _ int) { s.replaceConsumer(func(c *child) { s.must(c.Stop()) }) },
	"consumer frozen": func(s *storm, _ int) {
		c := s.children[s.random.IntN(len(s.children))]
		s.must(c.Freeze())
		s.pause(2 * s.worker.Lease)
		s.must(c.Thaw())
	},
	"replies lost": func(s *storm, _ int) {
		s.lossy.Store(true)
		s.pause(2 * time.Second)
		s.lossy.Store(false)
	},
	"scripts flushed": func(s *storm, _ int) { s.flushScripts() },
	"memory full": func(s *storm, _ int) {
		s.configure("maxmemory", "1")
		s.pause(2 * time.Second)
		s.configure("maxmemory", "0")
	},
	"slot migrated": func(s *storm, shard int) {
		migration := s.halfMigrate(shard)
		s.pause(2 * time.Second)
		s.must(migration.Finish(s.ctx))
		s.must(s.servers.Settle(s.ctx))
	},
	"manual failover": func(s *storm, shard int) {
		s.failOver(shard, func(_, replica *harness.Node) func() error {
			s.must(replica.FailOver(s.ctx))
			return func() error { return nil }
		})
	},
	"primary killed": func(s *storm, shard int) {
		s.failOver(shard, func(primary, replica *harness.Node) func() error {
			s.must(replica.Lag(s.ctx))
			s.pause(time.Second)
			s.must(primary.Kill())
			s.must(replica.DropUnapplied(s.ctx))
			return func() error { return primary.Restart(s.ctx) }
		})
	},
	"primary frozen": func(s *storm, shard int) {
		s.failOver(shard, func(primary, _ *harness.Node) func() error {
			s.must(primary.Freeze())
			return primary.Thaw
		})
	},
	"primary cut off": func(s *storm, shard int) {
		s.failOver(shard, func(primary, _ *harness.Node) func() error {
			heal, err := s.servers.Isolate(s.ctx, primary)
			s.must(err)
			return func() error { return heal(s.ctx) }
		})
	},
	"replica restarted": func(s *storm, shard int) {
		replica := s.replicaOf(s.primaryOf(shard))
		s.must(replica.Kill())
		s.pause(2 * failAfter)
		s.must(replica.Restart(s.ctx))
		s.awaitReplicas()
	},
}

func TestLimitsAndFeaturesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fault   string
		times   int
		servers harness.Options
		lease   time.Duration
		level   rigour
	}{
		{"consumer killed", 5, harness.Options{}, shortLease, crashes},
		{"replies lost", 3, harness.Options{}, steadyLease, exact},
		{"slot migrated", 3, harness.Options{}, steadyLease, exact},
		{"primary killed", 1, replicated, shortLease, failovers},
	} {
		t.Run(c.fault, func(t *testing.T) {
			s := newStorm(newRig(t, c.servers), 1, c.lease)
			for range c.times {
				faults[c.fault](s, 0)
				s.awaitProgress()
			}
			s.finish(c.level)
		})
	}
}

func TestRandomFaults(t *testing.T) {
	chosen := cmp.Or(*seed, 1)
	if *seed == 0 && *soak > 0 {
		chosen = rand.Uint64()
	}
	t.Logf("seed %d", chosen)
	s := newStorm(newRig(t, replicated), chosen, shortLease)
	names := slices.Sorted(maps.Keys(faults))
	for i, began := 0, time.Now(); i < 3 || time.Since(began) < *soak; i++ {
		name, shard := names[s.random.IntN(len(names))], s.shard()
		t.Logf("%v: %s (shard %d)", time.Since(began).Round(time.Second), name, shard)
		faults[name](s, shard)
		s.awaitProgress()
	}
	s.finish(failovers)

	// Only a full Redis refuses. The other faults end well within a producer's deadline.
	if errs := slices.DeleteFunc(s.tally().errs, func(err error) bool { return errors.Is(err, fairshard.ErrRedisFull) }); len(errs) > 0 {
		t.Errorf("%d enqueues failed: %v", len(errs), errors.Join(some(errs)...))
	}
}
