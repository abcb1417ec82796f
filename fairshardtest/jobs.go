package fairshardtest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

// Jobs returns the jobs in the queue, in the order in which they were enqueued. Dead letters are among them, and
// jobs that have otherwise ended are not.
func (q *Queue) Jobs() []fairshard.JobInfo {
	q.t.Helper()
	var jobs []fairshard.JobInfo
	for _, each := range q.stored() {
		job, err := q.Lookup(q.t.Context(), each.Selector)
		q.must(err)
		// A shard moves a job that has come due only when a consumer next calls.
		if job.State == fairshard.Scheduled && !job.At.After(q.Now()) {
			job.State, job.At = fairshard.Waiting, time.Time{}
		}
		jobs = append(jobs, job)
	}
	return jobs
}

type storedJob struct {
	fairshard.Selector
	cron string
}

// stored reads the server's pages, which also hold the jobs that no enqueue made: cron's and finishing jobs. It
// gives those that are new their place in the order.
func (q *Queue) stored() []storedJob {
	var jobs []storedJob
	for _, key := range q.server.Keys() {
		for _, sh := range q.Store().Shards() {
			if strings.HasPrefix(key, sh.Keys().Prefix+"page:") {
				jobs = q.appendPage(jobs, sh.Index(), key)
			}
		}
	}
	slices.SortFunc(jobs, func(a, b storedJob) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.cron, b.cron)) })
	for _, job := range jobs {
		q.position(job.ID)
	}
	slices.SortFunc(jobs, func(a, b storedJob) int { return q.position(a.ID) - q.position(b.ID) })
	return jobs
}

func (q *Queue) appendPage(jobs []storedJob, index int, key string) []storedJob {
	fields, _ := q.server.HKeys(key) // A page that has just gone has none.
	for _, field := range fields {
		id := shard.JobID(index, shard.Ref(field))
		var record shard.Record
		if _, _, isJob := shard.ParseJobID(id); isJob && record.Decode(q.server.HGet(key, field)) == nil {
			jobs = append(jobs, storedJob{fairshard.Selector{Tenant: record.Tenant, ID: id}, record.Headers[fairshard.HeaderCron]})
		}
	}
	return jobs
}
