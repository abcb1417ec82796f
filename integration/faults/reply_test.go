package faults

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

type judge = func(harness.Exchange) harness.Verdict

// taskMark is in every payload and nowhere else.
const taskMark = `{"N":`

func is(e harness.Exchange, command string) bool {
	return strings.HasPrefix(strings.ToUpper(e.Command[0]), command) && e.Reply[0] != '-'
}

func isScript(e harness.Exchange) bool { return is(e, "EVAL") }

func isEnqueue(e harness.Exchange) bool {
	return isScript(e) && slices.ContainsFunc(e.Command, func(arg string) bool { return strings.Contains(arg, taskMark) })
}

func isClaim(e harness.Exchange) bool {
	return isScript(e) && bytes.Contains(e.Reply, []byte(taskMark))
}

// dropFirst loses the first reply that matches. The test fails if none did.
func (r *rig) dropFirst(verdict harness.Verdict, match func(harness.Exchange) bool) judge {
	var dropped atomic.Bool
	r.Cleanup(func() {
		if !dropped.Load() {
			r.Error("no reply was dropped")
		}
	})
	return func(e harness.Exchange) harness.Verdict {
		if match(e) && dropped.CompareAndSwap(false, true) {
			return verdict
		}
		return harness.Pass
	}
}

// dropSome loses replies at random. The test fails if it lost none.
func (r *rig) dropSome(oneIn int) judge {
	var dropped atomic.Int64
	r.Cleanup(func() {
		if r.Logf("%d replies dropped", dropped.Load()); dropped.Load() == 0 {
			r.Fail()
		}
	})
	return func(e harness.Exchange) harness.Verdict {
		verdict := dropOneIn(oneIn, e)
		if verdict != harness.Pass {
			dropped.Add(1)
		}
		return verdict
	}
}

// dropOneIn cuts the connection in place of one in every n replies to scripts, waits and blocking moves.
func dropOneIn(n int, e harness.Exchange) harness.Verdict {
	if (isScript(e) || is(e, "WAIT") || is(e, "BLMOVE")) && rand.IntN(n) == 0 {
		return harness.Cut
	}
	return harness.Pass
}

// losses are the ways in which a reply is lost: the connection closes, or it goes silent.
var losses = map[string]harness.Verdict{"cut": harness.Cut, "silent": harness.Swallow}

func TestEnqueueReplyLostStoresOneJob(t *testing.T) {
	t.Parallel()
	for name, verdict := range losses {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.Options{})
			n, job := r.job(task{Tenant: r.tenants[0]})
			_, err := r.send(r.openThrough(r.dropFirst(verdict, isEnqueue)), n, job)
			r.must(err)
			r.awaitStats(1, 0, 0)
			r.consume(r.q, worker{})
			r.expectUnnoticed()
		})
	}
}

// The lease outlasts the test, so only the consumer itself can put these losses right.
func TestConsumerReplyLostStrandsAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, match := range map[string]func(*rig, harness.Exchange) bool{
		"blocking move": func(_ *rig, e harness.Exchange) bool {
			return is(e, "BLMOVE") && strings.HasPrefix(e.Command[1], shardKey(0, "")) && e.Reply[0] == '$' && e.Reply[1] != '-'
		},
		"claim": func(_ *rig, e harness.Exchange) bool { return isClaim(e) },
		"acknowledgement": func(r *rig, e harness.Exchange) bool {
			// It is the call after which the shard no longer has the job.
			finished := r.where(func(run run) bool { return run.outcome == succeeded })
			return isScript(e) && len(finished) > 0 && strings.HasPrefix(e.Command[3], shardKey(0, "")) &&
				r.rdb.LLen(r.ctx, shardKey(0, "processing")).Val() == 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.Options{})
			q := r.openThrough(r.dropFirst(harness.Cut, func(e harness.Exchange) bool { return match(r, e) }))
			stop := r.consume(q, worker{Lease: 10 * harness.Patience})
			r.awaitBlocked(r.primaryOf(0))
			for range 2 {
				now := time.Now()
				r.enqueue(task{Tenant: r.tenants[0]})
				r.awaitWork(r.tenants[0], now)
				r.awaitStats(0, 0, 0)
			}
			stop()
			r.expectUnnoticed()
			if runs := r.where(func(run run) bool { return run.attempt != 1 }); len(runs) > 0 {
				t.Errorf("the loss cost an attempt: %+v", runs)
			}
		})
	}
}

func TestClaimOnASilentConnectionIsNotStranded(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.enqueue(task{Tenant: r.tenants[0]})
	r.consume(r.openThrough(r.dropFirst(harness.Swallow, isClaim)), worker{Lease: shortLease})
	r.expectUnnoticed()
}

func TestRepliesLostAtRandom(t *testing.T) {
	r := newRig(t, harness.Options{Replicas: 1})
	q := r.openThrough(r.dropSome(10))
	r.consume(q, worker{})
	r.consume(q, worker{})
	stop := all(r.flow(q), r.push())
	r.awaitRuns(1500, "runs", func(run) bool { return true })
	stop()
	r.expectUnnoticed()
}
