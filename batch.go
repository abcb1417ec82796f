package fairshard

import (
	"context"
	"fmt"
	"maps"

	"github.com/fairshard/fairshard/shard"
)

// HeaderBatch is the header in which a finishing job has the ID of the batch that ended.
const HeaderBatch = "fairshard-batch"

// BatchProgress counts a batch's jobs: Total, Pending, Succeeded, Dropped and Dead. It also says whether the batch
// is Sealed and Finished.
type BatchProgress = shard.BatchProgress

// OpenBatch starts a batch of a tenant's jobs, under an ID that the caller chooses. Any process may then add jobs,
// with [Job.Batch], and seal it. Once it is sealed and all its jobs have ended, however they ended, finish is
// enqueued for the tenant, once, and whatever its backlog. It may be nil. Its Delay counts from then, and if it has
// an ID that is taken then, it is a duplicate like any other.
//
// Opening a batch that is open changes nothing, so a producer that crashed can start again. For one that is sealed the
// error is [ErrBatchClosed]. A batch is deleted after a week with no pending job: a week after it finished, or if it
// was never sealed, with its finishing job unrun.
func (q *Queue) OpenBatch(ctx context.Context, tenant, id string, finish *Job) error {
	return q.onBatch(ctx, "open", tenant, id, func(ctx context.Context) error {
		var job Job
		var record *shard.Record
		if finish != nil {
			job = *finish
			if err := job.becomeFinisher(tenant, id, q.options.MaxPayload); err != nil {
				return fmt.Errorf("its finishing job: %w", err)
			}
			record = new(job.record(q.store.Now()))
		}
		progress, err := q.store.OpenBatch(ctx, tenant, id, record, job.Delay)
		if progress.Sealed {
			return fmt.Errorf("%w: it has been sealed; use another ID", ErrBatchClosed)
		}
		return err
	})
}

// SealBatch says that a batch has all its jobs: adding more fails with [ErrBatchClosed]. It is safe to repeat.
func (q *Queue) SealBatch(ctx context.Context, tenant, id string) error {
	return q.onBatch(ctx, "seal", tenant, id, func(ctx context.Context) error {
		_, err := q.store.SealBatch(ctx, tenant, id)
		return err
	})
}

// BatchProgress reads a batch's counts, or returns [ErrNoBatch]. Its cost does not depend on the batch's size.
func (q *Queue) BatchProgress(ctx context.Context, tenant, id string) (progress BatchProgress, err error) {
	err = q.onBatch(ctx, "read", tenant, id, func(ctx context.Context) error {
		progress, err = q.store.BatchProgress(ctx, tenant, id)
		return err
	})
	return progress, err
}

func (q *Queue) onBatch(ctx context.Context, verb, tenant, id string, do func(context.Context) error) error {
	return q.control(ctx, fmt.Sprintf("%s batch %.64q of %.64q", verb, id, tenant), func(ctx context.Context) error {
		if id == "" {
			return fmt.Errorf("%w: a batch needs an ID", ErrInvalid)
		}
		member := Job{Tenant: tenant, Batch: id}
		if err := member.check(0); err != nil {
			return err
		}
		return do(ctx)
	})
}

func (j *Job) becomeFinisher(tenant, batch string, maxPayload int) error {
	switch {
	case j.Tenant != "" && j.Tenant != tenant:
		return fmt.Errorf("%w: Tenant is %.64q; it must be the batch's, or empty", ErrInvalid, j.Tenant)
	case j.Batch != "":
		return fmt.Errorf("%w: it cannot be in a batch itself", ErrInvalid)
	case !j.RunAt.IsZero():
		return fmt.Errorf("%w: it cannot have a RunAt; use Delay", ErrInvalid)
	}
	j.Tenant = tenant
	if err := j.check(maxPayload); err != nil {
		return err
	}
	headers := make(map[string]string, len(j.Headers)+1)
	maps.Copy(headers, j.Headers)
	headers[HeaderBatch], j.Headers = batch, headers
	return nil
}
