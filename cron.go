package fairshard

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/fairshard/fairshard/shard"
)

const (
	// HeaderCron is the header in which a job has the name of the schedule that made it.
	HeaderCron = shard.HeaderCron
	// HeaderTick is the header in which such a job has the time of its tick, in RFC 3339 and UTC.
	HeaderTick = shard.HeaderTick
)

// Cron is a schedule on which a job is enqueued: one job a tick, by Redis's clock, however many processes run. The
// queue's running consumers keep the time, to within about a second.
//
// A tick that is up to a minute late still gets its job. Older ones, missed while no consumer ran or Redis was away,
// get one job between them, for the earliest.
//
// When the clocks change, a schedule for every hour keeps to elapsed time. Any other ticks once: at the moment of the
// change for times that are skipped, and on the first pass for those that are repeated.
type Cron struct {
	// Name is the schedule's among those of Job.Tenant, in up to 1,024 bytes.
	Name string
	// Spec is five cron fields, six with seconds first, a descriptor such as "@daily", or an interval such as
	// "@every 90s".
	Spec string
	// Zone is an IANA time zone such as "Europe/Paris". The default is UTC. Consumers must be able to load it.
	Zone string
	// Job is enqueued at each tick, whatever its tenant's backlog. With an ID, a tick is skipped while the last one's
	// job exists. It cannot have a Delay, RunAt, Deadline or Batch, and needs a Tenant to have an ID or Key.
	Job Job

	// Next is the coming tick, and Last the latest, or zero. [Queue.SetCron] ignores them.
	Next, Last time.Time
}

// SetCron stores a schedule, or replaces the tenant's of that name. Unless Spec or Zone changes, the next tick stays
// as it is, so every process may set its schedules each time it starts.
func (q *Queue) SetCron(ctx context.Context, cron Cron) error {
	return q.control(ctx, fmt.Sprintf("set schedule %.64q of %.64q", cron.Name, cron.Job.Tenant), func(ctx context.Context) error {
		if err := cron.check(q.options.MaxPayload); err != nil {
			return err
		}
		return q.store.SetCron(ctx, &shard.Cron{Name: cron.Name, Spec: cron.Spec, Zone: cron.Zone, Record: cron.Job.record(time.Time{})})
	})
}

// DeleteCron removes a tenant's schedule, if it has one of that name. Jobs that it has enqueued stay.
func (q *Queue) DeleteCron(ctx context.Context, tenant, name string) error {
	return q.control(ctx, fmt.Sprintf("delete schedule %.64q of %.64q", name, tenant), func(ctx context.Context) error {
		return q.store.DeleteCrons(ctx, tenant, name)
	})
}

// Crons yields a tenant's schedules, in order of name. An error ends it.
func (q *Queue) Crons(ctx context.Context, tenant string) iter.Seq2[Cron, error] {
	return q.crons(ctx, []*shard.Shard{q.store.Home(tenant)}, &tenant)
}

// AllCrons is like [Queue.Crons] for every tenant, one after another in no order.
func (q *Queue) AllCrons(ctx context.Context) iter.Seq2[Cron, error] {
	return q.crons(ctx, q.store.Shards(), nil)
}

func (q *Queue) crons(ctx context.Context, shards []*shard.Shard, only *string) iter.Seq2[Cron, error] {
	return func(yield func(Cron, error) bool) {
		var after *shard.Cron
		for rest := shards; len(rest) > 0; {
			var page []shard.Cron
			if err := q.control(ctx, "list schedules", func(ctx context.Context) (err error) {
				page, err = rest[0].Crons(ctx, only, after)
				return err
			}); err != nil {
				yield(Cron{}, err)
				return
			}
			if len(page) == 0 {
				rest, after = rest[1:], nil
			}
			for i := range page {
				after = &page[i]
				if !yield(Cron{Name: after.Name, Spec: after.Spec, Zone: after.Zone, Job: jobOf(&after.Record), Next: after.Next, Last: after.Last}, nil) {
					return
				}
			}
		}
	}
}

func (c *Cron) check(maxPayload int) error {
	switch job := &c.Job; {
	case c.Name == "" || len(c.Name) > maxLabelLength:
		return fmt.Errorf("%w: Name is %d bytes; use 1 to %d", ErrInvalid, len(c.Name), maxLabelLength)
	case job.Delay != 0 || !job.RunAt.IsZero() || !job.Deadline.IsZero() || job.Batch != "":
		return fmt.Errorf("%w: a schedule's job cannot have a Delay, RunAt, Deadline or Batch", ErrInvalid)
	case job.Tenant == "" && (job.ID != "" || job.Key != ""):
		return fmt.Errorf("%w: a schedule's job needs a Tenant to have an ID or a Key", ErrInvalid)
	}
	return c.Job.check(maxPayload)
}
