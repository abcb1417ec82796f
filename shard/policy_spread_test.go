package shard

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fairshard/fairshard/tenant"
)

// Shards take each version of the settings at their own pace, and start all the jobs that theirs allows.
func TestSlicesChangeHandsWithoutPassingTheCapOrStrandingJobs(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		shards := 1 + random.IntN(6)
		limit, home := 1+random.IntN(2*shards), tenant.Shard("acme", shards)
		c, used, allowed := &settings{}, make([]usage, shards), make([]int, shards)
		for index := range used {
			used[index].waiting = random.Int64N(20)
		}
		configure := func(index int) []usage {
			allowed[index] = c.Spread[0].allot(c.Spread[0].effective(nil), index, shards).MaxConcurrency
			return []usage{{waiting: used[index].waiting, running: used[index].running, backlog: used[index].waiting}}
		}
		work := func() {
			total := int64(0)
			for index := range used {
				u := &used[index]
				u.running -= random.Int64N(u.running + 1)
				started := max(0, min(u.waiting, int64(allowed[index])-u.running))
				u.waiting, u.running, total = u.waiting-started, u.running+started, total+u.running+started
			}
			if total > int64(limit) {
				t.Fatalf("seed %d: %d jobs run under a cap of %d, in slices of %v", seed, total, limit, allowed)
			}
		}

		allowed[home] = limit
		c.enlist("acme", shards)
		for step := 0; len(c.Spread) > 0; step++ {
			if step <= 20 && step%4 == 0 {
				c.Spread[0].Leaving = false
				c.Spread[0].setPolicy(tenant.Policy{MaxConcurrency: limit, Spread: step < 20 && limit >= shards && random.IntN(2) == 0})
			}
			reports := make([][]usage, shards)
			for _, index := range random.Perm(shards) {
				reports[index] = configure(index)
				work()
			}
			if c.advance(reports, 1, true); step > 500 {
				t.Fatalf("seed %d: the shards still have %+v", seed, used)
			}
		}
		if away := slices.Delete(used, home, home+1); slices.ContainsFunc(away, func(u usage) bool { return u != usage{} }) {
			t.Fatalf("seed %d: the tenant went home, and left %+v", seed, away)
		}
	}
}
