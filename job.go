package fairshard

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const (
	maxLabelLength  = 1024
	maxHeaderBytes  = 32 << 10
	maxMaxAttempts  = 65535
	maxJobDuration  = 100 * 365 * 24 * time.Hour
	maxScheduleYear = 2200
)

// Priority orders a tenant's own jobs. It never changes the tenant's share of the workers.
type Priority int

// The priorities. A tenant's job is claimed only when it has none waiting of a higher priority.
const (
	Low    Priority = -1
	Normal Priority = 0
	High   Priority = 1
)

// Job is work to enqueue. Every field is optional.
type Job struct {
	// Tenant is whose job it is: any text of up to 256 bytes. Jobs with no tenant share one tenant's part.
	Tenant string
	// Payload is copied, so the caller may reuse it once the enqueue returns.
	Payload []byte
	// Kind says which handler the job is for, in up to 1,024 bytes.
	Kind string
	// Headers travel with the job, up to 32 KiB in all.
	Headers map[string]string

	// ID is the caller's name for the job, in up to 1,024 bytes. While the tenant has a job with this ID, and for
	// DedupeFor after it has ended, another is not stored and its receipt says Duplicate.
	ID        string
	DedupeFor time.Duration
	// Key makes the job run after the tenant's earlier jobs with the same key have ended, and never beside them. It
	// is up to 1,024 bytes. A job with both a Key and an ID needs a Tenant.
	Key      string
	Priority Priority
	// Batch is the ID of the tenant's open batch that the job belongs to.
	Batch string

	// Delay or RunAt, not both, is when the job becomes due, by Redis's clock. The default is at once.
	Delay time.Duration
	RunAt time.Time
	// Deadline is when the job stops being worth running: its context ends, and it becomes a dead letter.
	Deadline time.Time
	// Timeout bounds each attempt, and MaxAttempts their number. The defaults are the consumer's.
	Timeout     time.Duration
	MaxAttempts int
	// KeepResult is how long the job's outcome and result can be read after it has ended. The default is not at all.
	KeepResult time.Duration
}

// Receipt says what became of one job that was enqueued.
type Receipt struct {
	// ID names the stored job. It is empty if Err is set.
	ID string
	// Duplicate says that nothing was stored, because the job named by ID has the same [Job.ID].
	Duplicate bool
	// Unreplicated says that no replica has confirmed the job, so losing its primary could lose it.
	Unreplicated bool
	// Err is why the job was not accepted.
	Err error
}

// Check returns the [ErrInvalid] with which a queue opened with the options would refuse the job, if it would.
func (j *Job) Check(options Options) error {
	return j.check(cmp.Or(options.MaxPayload, defaultMaxPayload))
}

func (j *Job) check(maxPayload int) error {
	if err := tenant.CheckName(j.Tenant); err != nil {
		return err
	}
	headerBytes := 0
	for name, value := range j.Headers {
		headerBytes += len(name) + len(value) + 1
	}
	switch {
	case len(j.Payload) > maxPayload:
		return fmt.Errorf("%w: %w: %d bytes, over the limit of %d; store it elsewhere, or raise MaxPayload", ErrInvalid, ErrTooLarge, len(j.Payload), maxPayload)
	case max(len(j.Kind), len(j.ID), len(j.Key), len(j.Batch)) > maxLabelLength:
		return fmt.Errorf("%w: Kind, ID, Key and Batch are %d, %d, %d and %d bytes; the limit for each is %d", ErrInvalid, len(j.Kind), len(j.ID), len(j.Key), len(j.Batch), maxLabelLength)
	case headerBytes > maxHeaderBytes:
		return fmt.Errorf("%w: Headers are %d bytes, over the limit of %d", ErrInvalid, headerBytes, maxHeaderBytes)
	case j.Priority < Low || j.Priority > High:
		return fmt.Errorf("%w: Priority is %d; use Low, Normal or High", ErrInvalid, j.Priority)
	case j.MaxAttempts < 0 || j.MaxAttempts > maxMaxAttempts:
		return fmt.Errorf("%w: MaxAttempts is %d; use 1 to %d, or 0 for the consumer's", ErrInvalid, j.MaxAttempts, maxMaxAttempts)
	case j.DedupeFor != 0 && j.ID == "":
		return fmt.Errorf("%w: DedupeFor needs an ID", ErrInvalid)
	case j.ID != "" && j.Key != "" && j.Tenant == "":
		// Each of the two would choose the job's shard.
		return fmt.Errorf("%w: a job with both an ID and a Key needs a Tenant; set one, even the same for all such jobs", ErrInvalid)
	case j.Batch != "" && j.Tenant == "":
		return fmt.Errorf("%w: a job in a batch needs a Tenant", ErrInvalid)
	}
	return j.checkTimes()
}

func (j *Job) checkTimes() error {
	names := [...]string{"Delay", "Timeout", "DedupeFor", "KeepResult"}
	for i, d := range [...]time.Duration{j.Delay, j.Timeout, j.DedupeFor, j.KeepResult} {
		if d < 0 || d > maxJobDuration {
			return fmt.Errorf("%w: %s is %v; it cannot be negative or over 100 years", ErrInvalid, names[i], d)
		}
	}
	switch {
	case !j.Deadline.IsZero() && j.Deadline.Year() > maxScheduleYear:
		return fmt.Errorf("%w: Deadline is %v, past the year %d", ErrInvalid, j.Deadline, maxScheduleYear)
	case j.RunAt.IsZero():
	case j.Delay != 0:
		return fmt.Errorf("%w: both Delay and RunAt are set; use one", ErrInvalid)
	case j.RunAt.Year() > maxScheduleYear:
		return fmt.Errorf("%w: RunAt is %v, past the year %d", ErrInvalid, j.RunAt, maxScheduleYear)
	}
	return nil
}

func (j *Job) record(now time.Time) shard.Record {
	return shard.Record{
		Tenant: j.Tenant, Key: j.Key, CallerID: j.ID, Batch: j.Batch, Kind: j.Kind, Payload: j.Payload, Headers: j.Headers,
		Priority: int(j.Priority), MaxAttempts: j.MaxAttempts, Timeout: j.Timeout, DedupeFor: j.DedupeFor,
		KeepResult: j.KeepResult, Deadline: j.Deadline, Enqueued: now,
	}
}

func (j *Job) item(now time.Time) shard.Item {
	record := j.record(now)
	return shard.NewItem(&record, j.Delay, j.RunAt)
}
