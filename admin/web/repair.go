package web

import (
	"time"

	"github.com/fairshard/fairshard/admin"
)

// A repair changes jobs, or in a dry run counts them. The API and the dashboard's forms share each.
type repair func(*call, admin.Run) (admin.Outcome, error)

// reported is a repair as the API makes it.
func reported(do repair) func(*call) (admin.Outcome, error) {
	return func(c *call) (admin.Outcome, error) {
		run := admin.Run{DryRun: c.query.flag("dry_run")}
		if c.query.err != nil {
			return admin.Outcome{}, c.query.err
		}
		return progressed(do(c, run))
	}
}

// chosen returns the filter for a repair. After a confirmation, it leaves out the jobs that came since the count
// which was confirmed.
func (c *call) chosen() (admin.Filter, error) {
	filter := c.query.filter()
	if c.query.given("counted") && filter.IDs == nil {
		since := max(0, time.Since(time.UnixMicro(int64(c.query.number("counted")))))
		if filter.OlderThan += since; filter.NewerThan > 0 {
			filter.NewerThan += since
		}
	}
	return filter, c.query.err
}

func redrive(c *call, run admin.Run) (admin.Outcome, error) {
	filter, err := c.chosen()
	if err != nil {
		return admin.Outcome{}, err
	}
	return c.queue.Redrive(c.r.Context(), filter, run)
}

func deleteJobs(c *call, run admin.Run) (admin.Outcome, error) {
	filter, err := c.chosen()
	if err != nil {
		return admin.Outcome{}, err
	}
	return c.queue.Delete(c.r.Context(), filter, run)
}

// deleteChosen is deleteJobs where no page asks for confirmation.
func deleteChosen(c *call, run admin.Run) (admin.Outcome, error) {
	if !c.query.flag("all") && len(c.query.only(filterParams)) == 0 {
		c.query.check(invalid("no filter is given; add all=true to delete every job of the queue"))
	}
	return deleteJobs(c, run)
}

// thatJob returns a filter for the one job that the query names.
func (c *call) thatJob() (admin.Filter, error) {
	ref := c.query.job()
	if c.query.err != nil {
		return admin.Filter{}, c.query.err
	}
	job, err := c.queue.Job(c.r.Context(), ref, false)
	return admin.Filter{IDs: []string{job.ID}}, err
}

func runJob(c *call, run admin.Run) (admin.Outcome, error) {
	filter, err := c.thatJob()
	if err != nil {
		return admin.Outcome{}, err
	}
	return c.queue.Redrive(c.r.Context(), filter, run)
}

func cancelJob(c *call, run admin.Run) (admin.Outcome, error) {
	filter, err := c.thatJob()
	if err != nil {
		return admin.Outcome{}, err
	}
	return c.queue.Delete(c.r.Context(), filter, run)
}

func deleteTenant(c *call, run admin.Run) (admin.Outcome, error) {
	name := c.query.tenant()
	if c.query.err != nil {
		return admin.Outcome{}, c.query.err
	}
	return c.queue.DeleteTenant(c.r.Context(), name, run)
}

func (h *Handler) deleteQueue(c *call, run admin.Run) (admin.Outcome, error) {
	return h.admin.DeleteQueue(c.r.Context(), c.queue.Name(), run)
}

func pauseQueue(c *call) error {
	until := c.query.pauseEnd(c.queue.Store().Now())
	if c.query.err != nil {
		return c.query.err
	}
	return c.queue.Pause(c.r.Context(), until)
}

func resumeQueue(c *call) error { return c.queue.Resume(c.r.Context()) }

func pauseTenant(c *call) error {
	name, until := c.query.tenant(), c.query.pauseEnd(c.queue.Store().Now())
	if c.query.err != nil {
		return c.query.err
	}
	return c.queue.PauseTenant(c.r.Context(), name, until)
}

func resumeTenant(c *call) error {
	name := c.query.tenant()
	if c.query.err != nil {
		return c.query.err
	}
	return c.queue.ResumeTenant(c.r.Context(), name)
}

func setRetention(c *call) error {
	age := c.query.duration(c.query.required("dead_max_age"))
	if c.query.err != nil {
		return c.query.err
	}
	return c.queue.SetDeadMaxAge(c.r.Context(), age)
}
