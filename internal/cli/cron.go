package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/terminal"
)

// schedule is a [fairshard.Cron] as it is printed.
type schedule struct {
	Tenant string    `json:"tenant"`
	Name   string    `json:"name"`
	Spec   string    `json:"spec"`
	Zone   string    `json:"zone"`
	Kind   string    `json:"kind"`
	Next   time.Time `json:"next,omitzero"`
	Last   time.Time `json:"last,omitzero"`
}

func (a *app) cronVerb() *cobra.Command {
	var only *string
	list := a.queueVerb("list QUEUE", "List the schedules", func(ctx context.Context, q *admin.Queue, _ []string) error {
		sequence := q.AllCrons(ctx)
		if only != nil {
			sequence = q.Crons(ctx, *only)
		}
		crons, err := collect(sequence)
		if err != nil {
			return err
		}
		return a.reportCrons(crons)
	})
	tenantFlag(list.Flags(), &only, "only those of the tenant of this `name`")

	var cron fairshard.Cron
	set := a.queueVerb("set QUEUE NAME SPEC", `Add or replace a schedule

SPEC is five cron fields, six with seconds first, "@daily" and the like, or "@every 90s".
The queue's running consumers enqueue one job at each tick.`,
		func(ctx context.Context, q *admin.Queue, args []string) error {
			cron.Name, cron.Spec = args[0], args[1]
			if err := q.SetCron(ctx, cron); err != nil {
				return err
			}
			stored, err := cronNamed(ctx, q, cron.Job.Tenant, cron.Name)
			if err != nil {
				return err
			}
			return a.reportCrons(stored)
		})
	set.Example = `  fairshard cron set email digest '0 9 * * MON' --zone Europe/Paris --tenant acme --kind digest`
	set.Flags().StringVar(&cron.Zone, "zone", "", "IANA time `zone` (default UTC)")
	jobFlags(set.Flags(), &cron.Job)

	var tenant string
	remove := a.queueVerb("delete QUEUE NAME", "Delete a schedule", func(ctx context.Context, q *admin.Queue, args []string) error {
		stored, err := cronNamed(ctx, q, tenant, args[0])
		if err != nil {
			return err
		}
		if len(stored) == 0 {
			return fmt.Errorf("%s has no schedule %q; see 'cron list', and name its tenant with --tenant", subject(q, &tenant), args[0])
		}
		return a.destroy(ctx, fmt.Sprintf("delete schedule %s of %s", terminal.Name(args[0]), subject(q, &tenant)),
			func() error { return q.DeleteCron(ctx, tenant, args[0]) })
	})
	remove.Flags().StringVarP(&tenant, "tenant", "t", "", "`name` of its tenant")
	return family("cron", "Enqueue jobs on a schedule", list, a.creating(set), a.destructive(remove))
}

// cronNamed returns one of a tenant's schedules, or none.
func cronNamed(ctx context.Context, q *admin.Queue, tenant, name string) ([]fairshard.Cron, error) {
	crons, err := collect(q.Crons(ctx, tenant))
	return slices.DeleteFunc(crons, func(c fairshard.Cron) bool { return c.Name != name }), err
}

func (a *app) reportCrons(crons []fairshard.Cron) error {
	slices.SortFunc(crons, func(a, b fairshard.Cron) int {
		return cmp.Or(cmp.Compare(a.Job.Tenant, b.Job.Tenant), cmp.Compare(a.Name, b.Name))
	})
	schedules, table := []schedule{}, terminal.NewTable("tenant", "name", "spec", "zone", "kind", "next", "last")
	for _, c := range crons {
		s := schedule{c.Job.Tenant, c.Name, c.Spec, cmp.Or(c.Zone, "UTC"), c.Job.Kind, c.Next, c.Last}
		schedules = append(schedules, s)
		table.Add(terminal.Name(s.Tenant), terminal.Name(s.Name), s.Spec, s.Zone, optional(s.Kind), terminal.Moment(s.Next), terminal.Moment(s.Last))
	}
	return report(a, schedules, listing(table, len(crons), "There are no schedules."))
}

// collect gathers a sequence up to its first error. The result is not nil, so that JSON has a list for it.
func collect[T any](sequence iter.Seq2[T, error]) ([]T, error) {
	all := []T{}
	for item, err := range sequence {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
