package fairshard

import (
	"context"
	"maps"
	"slices"
)

// EnqueueHook watches a queue's enqueues, for metrics and traces. It is called at the start of each [Queue.Enqueue]
// and [Queue.EnqueueBatch], on the caller's goroutine, and must neither change nor keep the jobs.
//
// The headers that it returns are stored with each job that has none of that name, and count towards the job's
// limit. done is called with a receipt for each job before the enqueue returns. Either may be nil.
type EnqueueHook func(ctx context.Context, queue string, jobs []Job) (headers map[string]string, done func([]Receipt))

// hooked is what the hooks asked of one enqueue.
type hooked struct {
	headers map[string]string
	dones   []func([]Receipt)
}

func (q *Queue) callHooks(ctx context.Context, jobs []Job) (h hooked) {
	for _, hook := range q.options.Hooks {
		headers, done := hook(ctx, q.Name(), jobs)
		h.headers = overlay(headers, h.headers)
		if done != nil {
			h.dones = append(h.dones, done)
		}
	}
	return h
}

// stamp returns the jobs with the hooks' headers, and leaves the caller's as they were.
func (h hooked) stamp(jobs []Job) []Job {
	if len(h.headers) == 0 {
		return jobs
	}
	jobs = slices.Clone(jobs)
	for i := range jobs {
		jobs[i].Headers = overlay(jobs[i].Headers, h.headers)
	}
	return jobs
}

func (h hooked) done(receipts []Receipt) {
	for _, done := range slices.Backward(h.dones) {
		done(receipts)
	}
}

// overlay returns the entries of both maps, those of top first. It changes neither, and may return either.
func overlay(top, bottom map[string]string) map[string]string {
	switch {
	case len(top) == 0:
		return bottom
	case len(bottom) == 0:
		return top
	}
	both := maps.Clone(bottom)
	maps.Copy(both, top)
	return both
}
