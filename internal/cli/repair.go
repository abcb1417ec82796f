package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
)

// repair is a change to many jobs.
type repair struct {
	// verb, doing and did are such as "delete", "Deleting" and "Deleted".
	verb, doing, did string
	// object says what is changed, given a count such as "3 jobs".
	object func(jobs string) string
	// whole says that there is something to do even if no job matches.
	whole bool
	run   func(admin.Run) (admin.Outcome, error)
}

// mend counts what a repair would change, asks, and makes it. If it fails part way, it says how far it got.
func (a *app) mend(ctx context.Context, r repair) error {
	object := func(jobs int64) string { return r.object(numeral.Counted(jobs, "job")) }
	if a.dryRun || !a.yes {
		preview, err := a.scan("Counting", true, r.run)
		switch {
		case err != nil:
			return err
		case a.dryRun:
			return report(a, preview, line("Would %s %s.", r.verb, object(preview.Matched)))
		case preview.Matched == 0 && !r.whole:
			return report(a, preview, "No job matches.\n")
		}
		if err := a.confirm(ctx, r.verb+" "+object(preview.Matched)); err != nil {
			return err
		}
	}
	outcome, err := a.scan(r.doing, false, r.run)
	if err != nil {
		return errors.Join(err, report(a, outcome, line("Stopped after %s; run it again to finish.", numeral.Counted(outcome.Changed, "job"))))
	}
	return report(a, outcome, line("%s %s.", r.did, object(outcome.Changed)))
}

func deletion(whole bool, object func(jobs string) string, run func(admin.Run) (admin.Outcome, error)) repair {
	return repair{verb: "delete", doing: "Deleting", did: "Deleted", object: object, whole: whole, run: run}
}

func (a *app) redriveVerb() *cobra.Command {
	var f filter
	cmd := a.queueVerb("redrive QUEUE [JOB...]", `Give the dead letters that match new attempts

With --state scheduled, it runs the delayed and retrying jobs that match now.`,
		func(ctx context.Context, q *admin.Queue, ids []string) error {
			f.IDs = append(f.IDs, ids...)
			return a.mend(ctx, repair{
				verb: "redrive", doing: "Redriving", did: "Redrove",
				object: func(jobs string) string { return jobs + " of " + subject(q, f.Tenant) },
				run:    func(run admin.Run) (admin.Outcome, error) { return q.Redrive(ctx, f.Filter, run) },
			})
		})
	cmd.Example = "  fairshard redrive email --tenant acme --error timeout --dry-run"
	return a.destructive(f.on(cmd))
}

func (a *app) deleteVerb() *cobra.Command {
	var f filter
	var all bool
	jobs := f.on(a.queueVerb("jobs QUEUE [JOB...]", "Delete the jobs that match, cancelling those that are running",
		func(ctx context.Context, q *admin.Queue, ids []string) error {
			if f.IDs = append(f.IDs, ids...); all == (f.narrowed || f.Tenant != nil || len(ids) > 0) {
				return usagef("choose jobs by their IDs or with flags such as --state dead, or else give --all")
			}
			return a.mend(ctx, deletion(false,
				func(jobs string) string { return jobs + " of " + subject(q, f.Tenant) },
				func(run admin.Run) (admin.Outcome, error) { return q.Delete(ctx, f.Filter, run) }))
		}))
	jobs.Flags().BoolVar(&all, "all", false, "delete every job, in every state")

	tenant := a.queueVerb("tenant QUEUE TENANT", "Delete a tenant's jobs, results, batches, schedules, policy and pause",
		func(ctx context.Context, q *admin.Queue, args []string) error {
			return a.mend(ctx, deletion(true,
				func(jobs string) string { return subject(q, &args[0]) + ", with " + jobs },
				func(run admin.Run) (admin.Outcome, error) { return q.DeleteTenant(ctx, args[0], run) }))
		})

	queue := a.verb("queue QUEUE", "Delete a queue and everything in it", func(ctx context.Context, args []string) error {
		adm, err := a.connect(ctx)
		if err != nil {
			return err
		}
		return a.mend(ctx, deletion(true,
			func(jobs string) string { return "queue " + args[0] + ", with " + jobs },
			func(run admin.Run) (admin.Outcome, error) { return adm.DeleteQueue(ctx, args[0], run) }))
	})

	cmd := &cobra.Command{
		Use: "delete", Short: "Delete jobs, a tenant or a queue", FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to delete: 'delete jobs QUEUE', 'delete tenant QUEUE TENANT' or 'delete queue QUEUE'")
		},
	}
	cmd.AddCommand(a.destructive(jobs), a.destructive(tenant), a.destructive(queue))
	return cmd
}

func (a *app) retainVerb() *cobra.Command {
	return a.destructive(a.queueVerb("retain QUEUE AGE", `Set how long dead letters are kept

AGE is such as 12h or 30d, or "forever", which is the default. Consumers delete older ones.`,
		func(ctx context.Context, q *admin.Queue, args []string) error {
			if args[0] == "forever" {
				a.yes = true // It destroys nothing.
				return a.destroy(ctx, "keep the dead letters of "+subject(q, nil)+" until they are removed", func() error { return q.SetDeadMaxAge(ctx, 0) })
			}
			age, err := parseSpan(args[0])
			if err != nil || age == 0 {
				return usagef(`the age is %q; use a length of time such as 12h or 30d, or "forever"`, args[0])
			}
			return a.destroy(ctx, fmt.Sprintf("delete the dead letters of %s once they are %s old", subject(q, nil), args[0]),
				func() error { return q.SetDeadMaxAge(ctx, age) })
		}))
}
