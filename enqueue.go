package fairshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/fairshard/fairshard/shard"
)

// A large batch is encoded and sent a window at a time, which bounds the copy of it that is held.
const (
	windowJobs  = 32 << 10
	windowBytes = 16 << 20
)

// maxReroutes allows for a change of placement that has reached only some of the shards.
const maxReroutes = 8

// Enqueue stores one job. When it returns nil the job will run, or stay as a dead letter. It keeps trying through
// failovers and migrations until ctx ends, or with no deadline, for [Options.Timeout].
func (q *Queue) Enqueue(ctx context.Context, job Job) (receipt Receipt, _ error) {
	if len(q.options.Hooks) > 0 {
		jobs := []Job{job}
		hooks := q.callHooks(ctx, jobs)
		job.Headers = overlay(job.Headers, hooks.headers)
		defer func() { hooks.done([]Receipt{receipt}) }()
	}
	if err := job.check(q.options.MaxPayload); err != nil {
		receipt := refused(&job, err)
		return receipt, receipt.Err
	}
	single := &struct {
		item   shard.Item
		items  [1]*shard.Item
		parcel parcel
	}{item: job.item(q.store.Now())}
	single.items[0] = &single.item
	for try := 0; ; try++ {
		to := q.router.route(&job, &single.item, try > maxReroutes)
		single.parcel = parcel{items: single.items[:], bytes: single.item.Size()}
		if err := q.outlets[to].send(ctx, &single.parcel); err != nil || !q.router.misrouted(&job, &single.item) {
			receipt := receiptFor(&job, &single.item, err)
			return receipt, receipt.Err
		}
	}
}

// EnqueueBatch stores any number of jobs, keeping each tenant's in order, and returns a receipt for each. It is not
// atomic: if any job fails, the error counts them and matches their errors, and the receipts say which they are.
func (q *Queue) EnqueueBatch(ctx context.Context, jobs []Job) ([]Receipt, error) {
	receipts := make([]Receipt, len(jobs))
	hooks := q.callHooks(ctx, jobs)
	defer hooks.done(receipts)
	outages := make([]error, len(q.outlets))
	for start := 0; start < len(jobs); {
		end, bytes := start, 0
		for ; end < len(jobs) && end-start < windowJobs && bytes < windowBytes; end++ {
			bytes += len(jobs[end].Payload)
		}
		q.enqueueWindow(ctx, hooks.stamp(jobs[start:end]), receipts[start:end], outages)
		start = end
	}
	return receipts, batchError(receipts)
}

func (q *Queue) enqueueWindow(ctx context.Context, jobs []Job, receipts []Receipt, outages []error) {
	now := q.store.Now()
	items, pending := make([]shard.Item, len(jobs)), make([]int32, 0, len(jobs))
	for i := range jobs {
		if err := jobs[i].check(q.options.MaxPayload); err != nil {
			receipts[i] = refused(&jobs[i], err)
			continue
		}
		items[i], pending = jobs[i].item(now), append(pending, int32(i))
	}

	for try := 0; len(pending) > 0; try++ {
		byShard := make([][]int32, len(q.outlets))
		for _, i := range pending {
			to := q.router.route(&jobs[i], &items[i], try > maxReroutes)
			if byShard[to] == nil {
				byShard[to] = make([]int32, 0, 2*len(pending)/len(byShard)+1)
			}
			byShard[to] = append(byShard[to], i)
		}
		var sends sync.WaitGroup
		for to, positions := range byShard {
			if len(positions) > 0 {
				sends.Go(func() { q.sendAll(ctx, to, positions, jobs, items, receipts, &outages[to]) })
			}
		}
		sends.Wait()
		rerouted := pending[:0]
		for _, i := range pending {
			if receipts[i].Err != nil && q.router.misrouted(&jobs[i], &items[i]) {
				rerouted = append(rerouted, i)
			}
		}
		pending = rerouted
	}
}

// sendAll sends one shard's jobs a call at a time, so that other callers' jobs get in between. Once a call has
// failed the rest are refused unsent, which keeps their order and spares the caller a timeout for each.
func (q *Queue) sendAll(ctx context.Context, to int, positions []int32, jobs []Job, items []shard.Item, receipts []Receipt, outage *error) {
	for len(positions) > 0 {
		p := &parcel{items: make([]*shard.Item, 0, min(len(positions), shard.MaxCallJobs))}
		for _, i := range positions {
			if !fits(len(p.items), p.bytes, 1, items[i].Size()) {
				break
			}
			p.items, p.bytes = append(p.items, &items[i]), p.bytes+items[i].Size()
		}
		sent, err := positions[:len(p.items)], *outage
		if err == nil {
			err = q.outlets[to].send(ctx, p)
			if *outage = err; errors.Is(err, ErrUnknown) {
				*outage = fmt.Errorf("%w: not sent, because earlier jobs for shard %d got no answer", ErrUnavailable, to)
			}
		}
		for _, i := range sent {
			receipts[i] = receiptFor(&jobs[i], &items[i], err)
		}
		positions = positions[len(sent):]
	}
}

func receiptFor(job *Job, item *shard.Item, sendErr error) Receipt {
	if err := cmp.Or(sendErr, item.Err); err != nil {
		return refused(job, err)
	}
	return Receipt{ID: item.ID, Duplicate: item.Duplicate, Unreplicated: item.Replicas == 0}
}

func refused(job *Job, err error) Receipt {
	return Receipt{Err: fmt.Errorf("enqueue for %.64q: %w", job.Tenant, err)}
}

// failures is the error of a batch in which some jobs failed.
type failures struct {
	errs  []error
	total int
}

func (f failures) Error() string {
	return fmt.Sprintf("%d of %d jobs failed; the first: %v", len(f.errs), f.total, f.errs[0])
}

func (f failures) Unwrap() []error { return f.errs }

func batchError(receipts []Receipt) error {
	var errs []error
	for i := range receipts {
		if receipts[i].Err != nil {
			errs = append(errs, receipts[i].Err)
		}
	}
	if errs == nil {
		return nil
	}
	return failures{errs: errs, total: len(receipts)}
}
