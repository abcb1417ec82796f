package shard

import (
	"context"
	"errors"
	"strings"
	"time"
)

// ErrNoJob means that a job does not exist, and has left no result.
var ErrNoJob = errors.New("no such job")

var (
	lookupScript = loadScript("lookup")
	actScript    = loadScript("act")
)

// State is where a job is in its life.
type State string

// The states of a job that exists.
const (
	Waiting   State = "waiting"
	Blocked   State = "blocked" // waiting behind another job with its key
	Scheduled State = "scheduled"
	Running   State = "running"
	Dead      State = "dead"
)

// The states of a job that has ended and left a result. So has a [Dead] one that was removed for its age.
const (
	StateSucceeded State = "succeeded"
	StateDropped   State = "dropped"
	StateCancelled State = "cancelled"
)

// Selector names a job on a shard: by Ref, or if that is "", by Tenant and CallerID.
type Selector struct {
	Ref              Ref
	Tenant, CallerID string
}

// Found is a job and its state. For one that has ended, Record has only Tenant.
type Found struct {
	Ref    Ref
	State  State
	Record Record
	// At is when a scheduled job is due, or when a dead or ended one stopped.
	At time.Time
	// Ahead counts the jobs before a blocked one on its key.
	Ahead int
	// Consumer is the ID of the one that holds a running job.
	Consumer string
	Progress string
	// Result is what a job that succeeded left, or why one was dropped or died.
	Result string
}

// Lookup returns a job, or [ErrNoJob]. Its cost does not depend on the backlog.
func (sh *Shard) Lookup(ctx context.Context, job Selector) (Found, error) {
	r, err := sh.visit(ctx, lookupScript, append(sh.store.arguments(3), string(job.Ref), job.Tenant, job.CallerID))
	if err != nil {
		return Found{}, err
	}
	if r.empty() {
		return Found{}, ErrNoJob
	}
	return readFound(r)
}

func readFound(r *reply) (Found, error) {
	found := Found{Ref: Ref(r.text()), State: State(r.text())}
	detail, record := r.text(), r.text()
	found.Progress = r.text()
	switch found.State {
	case Scheduled, Dead:
		found.At = fromMicros(parseInt(detail))
	case Blocked:
		found.Ahead = int(parseInt(detail))
	case Running:
		found.Consumer = parseEntry(detail).Consumer()
	case Waiting:
	default:
		fields := strings.SplitN(detail, " ", 4)
		length := parseInt(fields[2])
		found.State, found.At = State(fields[0]), time.UnixMilli(parseInt(fields[1]))
		// A handler may have left a result before it learned that its job was cancelled.
		if found.Record.Tenant = fields[3][:length]; found.State != StateCancelled {
			found.Result = fields[3][length:]
		}
		return found, nil
	}
	return found, found.Record.Decode(record)
}

// Cancel deletes jobs, or with only set, those of them that are in that state. A running one ends when its consumer
// lets go of it. It returns the state each was in, or "" for one left alone. The caller bounds the jobs' bytes.
func (sh *Shard) Cancel(ctx context.Context, refs []Ref, only State) ([]State, error) {
	return sh.act(ctx, "cancel", refs, only)
}

// RunNow ends the delay of scheduled and blocked jobs, and redrives dead letters. It is otherwise like Cancel.
func (sh *Shard) RunNow(ctx context.Context, refs []Ref, only State) ([]State, error) {
	return sh.act(ctx, "run", refs, only)
}

func (sh *Shard) act(ctx context.Context, action string, refs []Ref, only State) ([]State, error) {
	args := append(sh.store.arguments(3+len(refs)), action, string(only))
	args.count(len(refs))
	for _, ref := range refs {
		args.text(string(ref))
	}
	r, err := sh.visit(ctx, actScript, args)
	if err != nil {
		return nil, err
	}
	states := make([]State, len(refs))
	for i := range states {
		states[i] = State(r.text())
	}
	return states, nil
}
