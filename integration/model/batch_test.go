package model

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/fairshard/fairshard/shard"
)

// drawBatch opens a batch for a tenant, or seals the one that it has. The order of two finishing jobs that one call
// enqueues is not defined, so a tenant has one batch under way at a time.
func (r *run) drawBatch(t *rapid.T) {
	name := pick(t, "tenant", tenantNames[:2]...)
	r.server.loseNext.Store(rarely(t, "lost"))
	defer r.server.loseNext.Store(false)
	if i := slices.IndexFunc(r.batches, func(b *batch) bool { return b.tenant == name && !b.finished }); i >= 0 {
		if r.batches[i].total > 0 || rarely(t, "seal an empty batch") {
			r.seal(r.batches[i])
		}
		return
	}
	b := &batch{id: fmt.Sprint("batch", len(r.batches)), tenant: name}
	var finisher *shard.Record
	if !rarely(t, "no finisher") {
		b.finisher = r.newJob(name)
		b.finisher.record.Priority, b.finisher.record.Key = pick(t, "priority", 0, 1), pick(t, "key", "", "k")
		finisher = &b.finisher.record
	}
	_, err := r.store.OpenBatch(r.ctx, name, b.id, finisher, 0)
	r.must(err)
	r.batches = append(r.batches, b)
}

func (r *run) seal(b *batch) {
	_, err := r.store.SealBatch(r.ctx, b.tenant, b.id)
	r.must(err)
	b.sealed = true
	r.finishBatches()
	r.learnRefs(r.dump())
}

func (r *run) auditBatches() {
	for _, b := range r.batches {
		got, err := r.store.BatchProgress(r.ctx, b.tenant, b.id)
		r.must(err)
		want := shard.BatchProgress{
			Total: int64(b.total), Succeeded: int64(b.succeeded), Dropped: int64(b.dropped), Dead: int64(b.dead),
			Pending: int64(b.total - b.succeeded - b.dropped - b.dead), Sealed: b.sealed, Finished: b.finished,
		}
		if got != want {
			r.Fatalf("%s is %+v, not %+v", b.id, got, want)
		}
		if b.finished && b.total > 0 {
			r.see("batch finished")
		}
	}
}
