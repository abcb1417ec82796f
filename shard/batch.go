package shard

import (
	"context"
	"errors"
	"time"
)

// ErrNoBatch means that a batch was never opened, or has expired.
var ErrNoBatch = errors.New("no such batch")

var batchScript = loadScript("batch")

// The states of a batch after it is open, as lua/lib/admit.lua numbers them.
const (
	batchSealed = 1 + iota
	batchFinished
)

// BatchProgress counts a batch's jobs at one instant. Each is counted once, by how it first ended.
type BatchProgress struct {
	// Total is the jobs added, and Pending those of them that have not ended.
	Total   int64 `json:"total"`
	Pending int64 `json:"pending"`

	Succeeded int64 `json:"succeeded"`
	// Dropped includes the jobs that were cancelled.
	Dropped int64 `json:"dropped"`
	Dead    int64 `json:"dead"`

	Sealed bool `json:"sealed"`
	// Finished says that the batch is sealed, no job is pending, and the finishing job has been enqueued.
	Finished bool `json:"finished"`
}

// OpenBatch makes a batch on its tenant's home shard, unless it exists. The finishing job may be nil.
func (s *Store) OpenBatch(ctx context.Context, tenant, id string, finish *Record, delay time.Duration) (BatchProgress, error) {
	var ref, record string
	if finish != nil {
		record = finish.Encode()
		ref = string(newRef(record))
	}
	args := append(s.arguments(6), "open", tenant, id, ref, record)
	args.duration(delay)
	return readBatch(s.Home(tenant).write(ctx, batchScript, args))
}

// SealBatch closes a batch to new jobs.
func (s *Store) SealBatch(ctx context.Context, tenant, id string) (BatchProgress, error) {
	return readBatch(s.Home(tenant).write(ctx, batchScript, append(s.arguments(3), "seal", tenant, id)))
}

// BatchProgress reads a batch.
func (s *Store) BatchProgress(ctx context.Context, tenant, id string) (BatchProgress, error) {
	return readBatch(s.Home(tenant).visit(ctx, batchScript, append(s.arguments(3), "read", tenant, id)))
}

func readBatch(r *reply, err error) (BatchProgress, error) {
	if err != nil {
		return BatchProgress{}, err
	}
	if r.empty() {
		return BatchProgress{}, ErrNoBatch
	}
	state := r.count()
	p := BatchProgress{Total: r.number(), Succeeded: r.number(), Dropped: r.number(), Dead: r.number()}
	p.Pending, p.Sealed, p.Finished = p.Total-p.Succeeded-p.Dropped-p.Dead, state >= batchSealed, state == batchFinished
	return p, nil
}
