package controls

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

// occupied counts the shards that have waiting jobs, and those of them on which some may run.
func (q queue) occupied() (waiting, runnable int) {
	all, err := q.Store().Stats(q.ctx)
	q.must(err)
	for _, stats := range all {
		waiting, runnable = waiting+int(min(stats.Waiting, 1)), runnable+int(min(stats.Runnable, 1))
	}
	return waiting, runnable
}

func (q queue) awaitGathered(name string) {
	q.t.Helper()
	harness.Eventually(q.t, harness.Patience, func() error {
		if q.controls(name).Gathering {
			return errors.New("the tenant is still gathering")
		}
		return nil
	})
}

func TestSpreadOverRunningJobsWaitsForThem(t *testing.T) {
	t.Parallel()
	q, g := newQueue(t), make(gate)
	q.set("acme", tenant.Policy{MaxConcurrency: 8})
	q.fill("acme", 20)
	q.consume(g.handle)
	q.await(harness.Patience, fairshard.Stats{Waiting: 12, Running: 8})

	q.set("acme", tenant.Policy{MaxConcurrency: 8, Spread: true})
	q.fill("acme", 40)
	q.settlesAt(promised, fairshard.Stats{Waiting: 52, Running: 8})
	if waiting, _ := q.occupied(); waiting != shards {
		t.Fatalf("a spread tenant's jobs are on %d shards", waiting)
	}
	g.pass(6)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 46, Running: 8})
}

func TestSwitchingSpreadUnderLoadNeverPassesTheCap(t *testing.T) {
	t.Parallel()
	const limit = 5
	q := newQueue(t)
	var g gauge
	q.consume(g.taking(10 * time.Millisecond))
	for i := range 16 {
		q.set("acme", tenant.Policy{MaxConcurrency: limit, Spread: i%2 == 0})
		q.fill("acme", 40)
		time.Sleep(time.Duration(i%4) * 30 * time.Millisecond)
	}
	q.awaitEmpty()
	q.awaitGathered("acme")
	if g.highest() != limit {
		t.Errorf("%d jobs ran at once under a cap of %d", g.highest(), limit)
	}
}

func TestSpreadJobsComeHomeUnderACapTooSmallToSlice(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.set("acme", tenant.Policy{Spread: true})
	q.fill("acme", 20)
	q.set("acme", tenant.Policy{MaxConcurrency: 1})
	q.fill("acme", 5)
	var g gauge
	q.consume(g.taking(2 * time.Millisecond))
	q.awaitEmpty()
	q.awaitGathered("acme")
	if g.highest() != 1 {
		t.Errorf("%d jobs ran at once under a cap of 1", g.highest())
	}
}

func TestJobsLeftOnOtherShardsCostNoPermitsAndObeyTheControls(t *testing.T) {
	t.Parallel()
	q, g := newQueue(t), make(gate)
	q.set("acme", tenant.Policy{Spread: true})
	dead := q.fill("acme", 8)
	stop := q.consume(func(context.Context, *consumer.Job) error { return consumer.DeadLetter(errors.New("no")) })
	q.await(harness.Patience, fairshard.Stats{Dead: 8})
	stop()

	q.set("acme", tenant.Policy{MaxConcurrency: 4})
	q.fill("acme", 4)
	q.consume(g.handle)
	q.await(harness.Patience, fairshard.Stats{Running: 4, Dead: 8})
	for _, receipt := range dead {
		_, err := q.RunNow(q.ctx, fairshard.Selector{Tenant: "acme", ID: receipt.ID})
		q.must(err)
	}
	q.settlesAt(promised, fairshard.Stats{Running: 4, Waiting: 8})
	q.must(q.PauseTenant(q.ctx, "acme", noEnd))
	g.pass(4)
	q.settlesAt(harness.Patience, fairshard.Stats{Waiting: 8})
	close(g)
	q.must(q.ResumeTenant(q.ctx, "acme"))
	q.awaitEmpty()
	q.awaitGathered("acme")
}

func TestSwitchingSpreadNeverPassesTheBacklogLimit(t *testing.T) {
	t.Parallel()
	const limit = 100
	for _, spread := range []bool{false, true} {
		q := newQueue(t)
		q.set("acme", tenant.Policy{MaxBacklog: limit, Spread: spread})
		q.fill("acme", 60)
		for range 3 {
			spread = !spread
			q.set("acme", tenant.Policy{MaxBacklog: limit, Spread: spread})
			_, err := q.EnqueueBatch(q.ctx, slices.Repeat([]fairshard.Job{{Tenant: "acme"}}, 2*limit))
			if got := q.stats().Waiting; !errors.Is(err, fairshard.ErrBacklogFull) || got > limit || got < 85 {
				t.Fatalf("with Spread %t, %d jobs wait under a limit of %d; the error is %v", spread, got, limit, err)
			}
		}
	}
}

// checkAgreement checks that the shards do with a tenant's first jobs what its controls say.
func (q queue) checkAgreement(name string) {
	q.t.Helper()
	controls, wantWaiting := q.controls(name), 1
	if controls.Effective.Spread {
		wantWaiting = shards
	}
	wantRunnable := wantWaiting
	if controls.Pause.Paused || controls.QueuePause.Paused {
		wantRunnable = 0
	}
	_, err := q.EnqueueBatch(q.ctx, slices.Repeat([]fairshard.Job{{Tenant: name}}, 100))
	if err != nil && !errors.Is(err, fairshard.ErrBacklogFull) {
		q.t.Fatal(err)
	}
	wantJobs := controls.Effective.MaxBacklog
	if wantJobs == tenant.Unlimited {
		wantJobs = 100
	}
	if waiting, runnable := q.occupied(); waiting != wantWaiting || runnable != wantRunnable || q.stats().Waiting != wantJobs {
		q.t.Fatalf("under %+v, %d jobs wait on %d shards, and may run on %d", controls, q.stats().Waiting, waiting, runnable)
	}
}

func TestChangeWhoseCallerDiesHalfWayIsFinishedByOthers(t *testing.T) {
	t.Parallel()
	spreadAndPause := func(q queue) {
		q.must(q.PauseTenant(q.ctx, "acme", noEnd))
		q.set("acme", tenant.Policy{Spread: true, MaxBacklog: 8})
	}
	for name, change := range map[string]struct {
		prepare func(queue)
		make    func(queue) error
	}{
		"spread": {
			func(q queue) { q.must(q.PauseTenant(q.ctx, "acme", noEnd)) },
			func(q queue) error { return q.SetPolicy(q.ctx, "acme", tenant.Policy{Spread: true, MaxBacklog: 8}) },
		},
		"gather": {spreadAndPause, func(q queue) error { return q.DeletePolicy(q.ctx, "acme") }},
		"resume": {spreadAndPause, func(q queue) error { return q.ResumeTenant(q.ctx, "acme") }},
		"plan": {
			func(q queue) { q.set("acme", tenant.Policy{Spread: true}) },
			func(q queue) error { return q.SetPlan(q.ctx, fairshard.DefaultPlan, tenant.Policy{MaxBacklog: 8}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			for step, finished := int64(1), false; !finished; step++ {
				q := newQueue(t)
				change.prepare(q)
				before := q.controls("acme")
				ctx, die := context.WithCancel(q.ctx)
				var left atomic.Int64
				dying := q.through(&harness.Proxy{Judge: func(e harness.Exchange) harness.Verdict {
					if strings.HasPrefix(e.Command[0], "EVAL") && left.Add(-1) == 0 {
						die()
					}
					return harness.Pass
				}})
				dying.ctx = ctx
				left.Store(step)
				err := change.make(dying)
				die()
				q.must(q.Store().Tend(q.ctx))
				finished = err == nil
				if changed := q.controls("acme") != before; changed != finished && !errors.Is(err, fairshard.ErrUnknown) {
					t.Fatalf("at step %d the call gave %v, and the controls changed: %t", step, err, changed)
				}
				q.checkAgreement("acme")
			}
		})
	}
}

func TestConcurrentSettersAgree(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			q := newQueue(t)
			var setters sync.WaitGroup
			for setter := range uint64(3) {
				random := rand.New(rand.NewPCG(seed, setter))
				setters.Go(func() {
					for range 6 {
						policy := tenant.Policy{Spread: random.IntN(2) == 0, MaxBacklog: 4 * random.Int64N(5)}
						if err := errors.Join(q.SetPolicy(q.ctx, "acme", policy), q.Store().Tend(q.ctx)); err != nil {
							t.Error(err)
						}
					}
				})
			}
			// Only this goroutine sets the pause, so no change of policy may undo its last word.
			for i := range 8 + seed%2 {
				if i%2 == 0 {
					q.must(q.PauseTenant(q.ctx, "acme", noEnd))
				} else {
					q.must(q.ResumeTenant(q.ctx, "acme"))
				}
				if paused := q.controls("acme").Pause.Paused; paused != (i%2 == 0) {
					t.Errorf("after step %d, paused is %t", i, paused)
				}
			}
			setters.Wait()
			q.must(q.Store().Tend(q.ctx))
			if paused := q.controls("acme").Pause.Paused; paused != (seed%2 == 1) {
				t.Errorf("in the end, paused is %t", paused)
			}
			q.checkAgreement("acme")
		})
	}
}

func TestShardsThatLostTheirDataGetTheSettingsBack(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.must(q.SetPlan(q.ctx, fairshard.DefaultPlan, tenant.Policy{MaxBacklog: 8}))
	q.must(q.Pause(q.ctx, noEnd))
	home := q.Store().Home("acme").Keys().Prefix
	q.must(q.rdb.Del(q.ctx, home+"meta", home+"plans").Err())
	q.fill("acme", 1)
	q.must(q.Store().Tend(q.ctx))
	q.checkAgreement("acme")
}
