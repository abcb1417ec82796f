package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// State is where a job is in its life.
type State = shard.State

// The states of a job that exists.
const (
	Waiting   = shard.Waiting
	Blocked   = shard.Blocked // waiting behind another job with its key
	Scheduled = shard.Scheduled
	Running   = shard.Running
	Dead      = shard.Dead
)

// listOrder has every state, as a listing shows them.
var listOrder = []State{Running, Waiting, Blocked, Scheduled, Dead}

// ParseState returns the named state of a job that exists, or "" for "".
func ParseState(name string) (State, error) {
	if name != "" && !slices.Contains(listOrder, State(name)) {
		return "", fmt.Errorf("%w: there is no state %.64q; use one of %v", fairshard.ErrInvalid, name, listOrder)
	}
	return State(name), nil
}

// Job is a job as stored.
type Job struct {
	// ID is the one in its receipt, and CallerID the [fairshard.Job.ID] that it was given.
	ID       string `json:"id"`
	CallerID string `json:"caller_id,omitempty"`
	State    State  `json:"state"`
	Tenant   string `json:"tenant"`
	Kind     string `json:"kind,omitempty"`
	Key      string `json:"key,omitempty"`
	Batch    string `json:"batch,omitempty"`

	Priority fairshard.Priority `json:"priority"`
	// Attempts counts those that failed, and Losses the leases lost since its handler last returned.
	Attempts    int       `json:"attempts"`
	MaxAttempts int       `json:"max_attempts,omitempty"`
	Losses      int       `json:"losses,omitempty"`
	Error       string    `json:"error,omitempty"`
	EnqueuedAt  time.Time `json:"enqueued,omitzero"`
	// At is when a scheduled job is due, when a dead or ended one stopped, and when any other became ready.
	At       time.Time `json:"at"`
	Deadline time.Time `json:"deadline,omitzero"`
	Timeout  Seconds   `json:"timeout,omitempty"`
	// Consumer is the ID of the one that holds a running job.
	Consumer string `json:"consumer,omitempty"`
	// Size is the bytes in its payload. Headers and Payload are set only if they were asked for.
	Size    int               `json:"size"`
	Headers map[string]string `json:"headers,omitempty"`
	Payload []byte            `json:"payload,omitempty"`
}

func describe(s *spot, payload bool) Job {
	r := s.record
	job := Job{
		ID: s.id(), CallerID: r.CallerID, State: s.state, Tenant: r.Tenant, Kind: r.Kind, Key: r.Key, Batch: r.Batch,
		Priority: fairshard.Priority(r.Priority), Attempts: r.Attempts, MaxAttempts: r.MaxAttempts, Losses: r.Losses, Error: r.Error,
		EnqueuedAt: r.Enqueued, At: s.time(), Deadline: r.Deadline, Timeout: seconds(r.Timeout), Consumer: s.consumer, Size: s.size,
	}
	if payload {
		job.Headers, job.Payload = r.Headers, r.Payload
	}
	return job
}

// JobRef names a job: by the ID in its receipt, or if that is "", by its tenant and the ID that its caller gave it.
// With a Tenant, it never matches another's job.
type JobRef struct {
	ID               string
	Tenant, CallerID string
}

// JobDetail is all that is known of one job. Of one that has ended, that is little more than its state and result.
type JobDetail struct {
	Job
	Explanation Explanation `json:"explanation"`
	Progress    string      `json:"progress,omitempty"`
	// Result is what a job that succeeded left. Like the payload, it is set only if asked for.
	Result []byte `json:"result,omitempty"`
}

// Job describes and explains one job, with its payload if that is set, or returns [fairfairshard.ErrNoJob].
func (q *Queue) Job(ctx context.Context, ref JobRef, payload bool) (JobDetail, error) {
	detail, err := q.job(ctx, ref, payload)
	if ref.ID == "" {
		return detail, failed(fmt.Sprintf("job %.64q of %.64q", ref.CallerID, ref.Tenant), err)
	}
	return detail, failed(fmt.Sprintf("job %.64q", ref.ID), err)
}

func (q *Queue) job(ctx context.Context, ref JobRef, payload bool) (JobDetail, error) {
	sh, found, err := q.find(ctx, ref)
	if err != nil {
		return JobDetail{}, err
	}
	s := spotOf(sh, &found)
	detail := JobDetail{Job: describe(&s, payload), Progress: found.Progress}
	if found.State != shard.StateSucceeded && !exists(&found) {
		detail.Error = found.Result
	} else if payload && found.Result != "" {
		detail.Result = []byte(found.Result)
	}

	ctx, cancel := context.WithTimeout(ctx, q.shardTimeout)
	defer cancel()
	t, err := readStanding(ctx, sh, found.Record.Tenant)
	if err != nil {
		return JobDetail{}, err
	}
	around := q.situation(ctx, found.Record.Tenant)
	detail.Explanation = around.explainJob(&found, &t)
	return detail, nil
}

func (q *Queue) find(ctx context.Context, ref JobRef) (*shard.Shard, shard.Found, error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	if ref.ID != "" {
		index, stored, ok := shard.ParseJobID(ref.ID)
		if !ok || index >= q.Shards() {
			return nil, shard.Found{}, fairshard.ErrNoJob
		}
		sh := q.store.Shards()[index]
		found, err := sh.Lookup(ctx, shard.Selector{Ref: stored})
		if err == nil && ref.Tenant != "" && found.Record.Tenant != ref.Tenant {
			return nil, shard.Found{}, shard.ErrNoJob
		}
		return sh, found, err
	}
	if err := tenant.CheckName(ref.Tenant); err != nil {
		return nil, shard.Found{}, err
	}
	if ref.CallerID == "" {
		return nil, shard.Found{}, fmt.Errorf("%w: name the job by its receipt's ID, or by its tenant and its own ID", fairshard.ErrInvalid)
	}
	sh := q.store.Home(cmp.Or(ref.Tenant, ref.CallerID))
	found, err := sh.Lookup(ctx, shard.Selector{Tenant: ref.Tenant, CallerID: ref.CallerID})
	return sh, found, err
}

// exists tells a job from the result that one has left.
func exists(found *shard.Found) bool { return !found.Record.Enqueued.IsZero() }

func spotOf(sh *shard.Shard, found *shard.Found) spot {
	s := spot{state: found.State, shard: sh, consumer: found.Consumer, record: &found.Record, size: len(found.Record.Payload)}
	s.Ref = found.Ref
	if !found.At.IsZero() {
		s.At = found.At.UnixMicro()
	}
	return s
}
