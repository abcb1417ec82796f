package fairshard

import (
	"errors"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// Errors to test for with [errors.Is]. Each but ErrUnknown is a refusal: unless the error also matches ErrUnknown,
// nothing was written.
var (
	// ErrUnknown means that the write may or may not have happened. Give jobs an ID to make another try safe.
	ErrUnknown = cluster.ErrUnknown
	// ErrUnavailable means that Redis could not be reached in time.
	ErrUnavailable = cluster.ErrUnavailable
	// ErrRedisFull means that Redis is over its maxmemory.
	ErrRedisFull = cluster.ErrFull
	// ErrWrongType means that something else has written one of the queue's keys. The message names it.
	ErrWrongType = cluster.ErrWrongType
	// ErrNoReplica means that [RequireReplica] found no live replica.
	ErrNoReplica = cluster.ErrNoReplica
	// ErrEviction means that a server is set to evict keys, and so could lose jobs.
	ErrEviction = cluster.ErrEviction
	// ErrClosed means that the queue has been closed.
	ErrClosed = cluster.ErrClosed

	// ErrInvalid means that a name, option, policy or job cannot be used. The message says why.
	ErrInvalid = tenant.ErrInvalid
	// ErrTooLarge means that a payload is over [Options.MaxPayload]. Such an error is also an ErrInvalid.
	ErrTooLarge = errors.New("payload is too large")
	// ErrBacklogFull means that the tenant is at its MaxBacklog.
	ErrBacklogFull = shard.ErrBacklogFull
	// ErrNoJob means that the tenant has no such job: it never had, or the job has ended and its result is not kept.
	ErrNoJob = shard.ErrNoJob
	// ErrNoBatch means that the tenant has no such batch.
	ErrNoBatch = shard.ErrNoBatch
	// ErrBatchClosed means that a batch is sealed, or for an enqueue, that it is sealed or does not exist.
	ErrBatchClosed = shard.ErrBatchClosed
	// ErrLayout means that the queue is stored with another shard count or format.
	ErrLayout = shard.ErrLayout
	// ErrNoQueue means that [Options.MustExist] was set, and the queue does not exist.
	ErrNoQueue = shard.ErrNoQueue
)
