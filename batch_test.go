package fairshard_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

const week = 7 * 24 * time.Hour

func (k kit) expectProgress(id string, want fairshard.BatchProgress) {
	k.t.Helper()
	if got, err := k.BatchProgress(k.t.Context(), "acme", id); got != want || err != nil {
		k.t.Fatalf("progress is %+v, %v; want %+v", got, err, want)
	}
}

func TestFinishingJobFollowsTheSealAndTheLastJobOnce(t *testing.T) {
	k, ctx := newKit(t), t.Context()
	k.must(k.OpenBatch(ctx, "acme", "b", &fairshard.Job{Kind: "finish", Headers: map[string]string{"mine": "kept"}}))
	member := func(kind string) fairshard.Selector {
		return k.add(fairshard.Job{Tenant: "acme", Batch: "b", Kind: kind})
	}
	member("ok")
	member("drop")
	dead := member("bury")
	_, err := k.Cancel(ctx, member("cancelled"))
	k.must(err)
	wantKinds(t, k.Run(byKind), "ok", "drop", "bury")
	k.expectProgress("b", fairshard.BatchProgress{Total: 4, Succeeded: 1, Dropped: 2, Dead: 1})

	member("flake")
	k.must(k.SealBatch(ctx, "acme", "b"))
	_, err = k.RunNow(ctx, dead)
	k.must(err)
	wantKinds(t, k.Run(byKind), "flake", "bury")
	k.expectProgress("b", fairshard.BatchProgress{Total: 5, Pending: 1, Succeeded: 1, Dropped: 2, Dead: 1, Sealed: true})

	k.Advance(time.Hour)
	events := k.Run(byKind)
	wantKinds(t, events, "flake", "finish")
	if job := events[1].Job; job.Tenant != "acme" || job.Headers[fairshard.HeaderBatch] != "b" || job.Headers["mine"] != "kept" || job.Waited > time.Minute {
		t.Errorf("the finishing job is %+v", job)
	}
	k.must(k.SealBatch(ctx, "acme", "b"))
	wantKinds(t, k.Run(byKind))
	k.expectProgress("b", fairshard.BatchProgress{Total: 5, Succeeded: 2, Dropped: 2, Dead: 1, Sealed: true, Finished: true})
}

func TestEmptyBatchFinishesAtItsSealDespiteAFullBacklog(t *testing.T) {
	k, ctx := newKit(t), t.Context()
	k.must(k.SetPolicy(ctx, "acme", tenant.Policy{MaxBacklog: 1}))
	k.add(fairshard.Job{Tenant: "acme", Kind: "filler"})
	k.must(k.OpenBatch(ctx, "acme", "b", &fairshard.Job{Kind: "finish", Delay: time.Hour}))
	k.must(k.OpenBatch(ctx, "acme", "bare", nil))
	k.Advance(time.Hour)
	k.must(k.SealBatch(ctx, "acme", "b"))
	k.must(k.SealBatch(ctx, "acme", "bare"))
	k.expectProgress("bare", fairshard.BatchProgress{Sealed: true, Finished: true})
	wantKinds(t, k.Run(byKind), "filler")
	k.Advance(time.Hour)
	wantKinds(t, k.Run(byKind), "finish")
}

func TestProducerCanStartABatchAgain(t *testing.T) {
	k, ctx := newKit(t), t.Context()
	for _, finish := range []string{"first", "second"} {
		k.must(k.OpenBatch(ctx, "acme", "b", &fairshard.Job{Kind: finish}))
		_, err := k.Enqueue(ctx, fairshard.Job{Tenant: "acme", Batch: "b", ID: "row-1", DedupeFor: time.Hour})
		k.must(err)
		k.Run(byKind)
	}
	k.expectProgress("b", fairshard.BatchProgress{Total: 1, Succeeded: 1})
	k.must(k.SealBatch(ctx, "acme", "b"))
	wantKinds(t, k.Run(byKind), "first")
	wantError(t, k.OpenBatch(ctx, "acme", "b", nil), fairshard.ErrBatchClosed, "sealed")
	_, err := k.Enqueue(ctx, fairshard.Job{Tenant: "acme", Batch: "b"})
	wantError(t, err, fairshard.ErrBatchClosed, "")
}

func TestBatchIsItsTenantsAlone(t *testing.T) {
	k, ctx := newKit(t), t.Context()
	k.must(k.OpenBatch(ctx, "acme", "b", nil))
	for other := range strings.SplitSeq("a b c d e f g h", " ") {
		_, err := k.Enqueue(ctx, fairshard.Job{Tenant: other, Batch: "b"})
		wantError(t, err, fairshard.ErrBatchClosed, "")
		wantError(t, k.SealBatch(ctx, other, "b"), fairshard.ErrNoBatch, "")
		k.must(k.OpenBatch(ctx, other, "b", nil))
		k.add(fairshard.Job{Tenant: other, Batch: "b"})
		k.must(k.SealBatch(ctx, other, "b"))
	}
	k.expectProgress("b", fairshard.BatchProgress{})
}

func TestBatchExpiresAfterAWeekWithNothingPending(t *testing.T) {
	k, ctx := newKit(t), t.Context()
	for _, id := range []string{"abandoned", "finished", "slow"} {
		k.must(k.OpenBatch(ctx, "acme", id, &fairshard.Job{Kind: id}))
	}
	k.must(k.SealBatch(ctx, "acme", "finished"))
	k.add(fairshard.Job{Tenant: "acme", Batch: "slow", Delay: 3 * week})
	k.Advance(week - time.Second)
	k.expectProgress("abandoned", fairshard.BatchProgress{})
	k.Advance(time.Second)
	for _, id := range []string{"abandoned", "finished"} {
		_, err := k.BatchProgress(ctx, "acme", id)
		wantError(t, err, fairshard.ErrNoBatch, id)
	}
	k.must(k.SealBatch(ctx, "acme", "slow"))
	wantKinds(t, k.Drain(byKind), "finished", "", "slow")
}
