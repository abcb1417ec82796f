package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

func (a *app) jobsVerb() *cobra.Command {
	var f filter
	count := a.queueVerb("count QUEUE", "Count the jobs that match", func(ctx context.Context, q *admin.Queue, _ []string) error {
		stop := a.busy("Counting")
		n, err := q.Count(ctx, f.Filter)
		if stop(); err != nil {
			return err
		}
		return report(a, map[string]int64{"count": n}, line("%d", n))
	})
	export := a.queueVerb("export QUEUE", "Print the jobs that match as JSON Lines, for 'enqueue --file'",
		func(ctx context.Context, q *admin.Queue, _ []string) error { return a.export(ctx, q, f.Filter) })
	return family("jobs", "List, count, export and act on jobs and dead letters",
		a.listJobsVerb(), f.on(count), f.on(export), a.errorsVerb(), a.showJobVerb(), a.cancelVerb(), a.runNowVerb(), a.retainVerb())
}

func (a *app) listJobsVerb() *cobra.Command {
	var f filter
	var page admin.Page
	cmd := f.on(a.queueVerb("list QUEUE", `List the jobs that match

Dead letters come newest first, scheduled jobs soonest first, and waiting jobs tenant by tenant.
AT is when a job became ready, is due, or died.`,
		func(ctx context.Context, q *admin.Queue, _ []string) error {
			if page.Limit < 1 {
				return usagef("--limit is %d; use 1 or more", page.Limit)
			}
			found, err := a.findJobs(ctx, q, f.Filter, page)
			if err == nil {
				err = report(a, found, describeJobs(found.Jobs, page.Payloads))
			}
			if found.Next != "" && !a.json {
				a.remark("There may be more: raise --limit, or add --cursor %s", found.Next)
			}
			return errors.Join(err, partial(found.Missing))
		}))
	cmd.Flags().IntVarP(&page.Limit, "limit", "n", 50, "most `jobs` to list")
	cmd.Flags().StringVar(&page.Cursor, "cursor", "", "go on from the `place` where an earlier list stopped")
	cmd.Flags().BoolVar(&page.Payloads, "payloads", false, "show payloads, and with --json headers too")
	return cmd
}

// findJobs reads pages until it has page.Limit jobs, or there are no more.
func (a *app) findJobs(ctx context.Context, q *admin.Queue, filter admin.Filter, page admin.Page) (admin.Listing, error) {
	const longestPage = 1000
	defer a.status.Print("")
	show, wanted := a.progress("Searching"), page.Limit
	found := admin.Listing{Jobs: []admin.Job{}}
	for {
		page.Limit = min(wanted-len(found.Jobs), longestPage)
		next, err := q.List(ctx, filter, page)
		if err != nil {
			return admin.Listing{}, err
		}
		found.Jobs, found.Next, page.Cursor = append(found.Jobs, next.Jobs...), next.Next, next.Next
		found.Missing = slices.Compact(slices.Sorted(slices.Values(append(found.Missing, next.Missing...))))
		if found.Next == "" || len(found.Jobs) >= wanted {
			return found, nil
		}
		show(0, 0, numeral.Counted(len(found.Jobs), "job"))
	}
}

func describeJobs(jobs []admin.Job, payloads bool) string {
	headings := []string{"id", "state", "tenant", "kind", ">attempts", "at", "error"}
	if payloads {
		headings = append(headings, "payload")
	}
	table := terminal.NewTable(headings...)
	for _, j := range jobs {
		cells := []string{
			j.ID, string(j.State), terminal.Name(j.Tenant), optional(j.Kind), strconv.Itoa(j.Attempts), terminal.Moment(j.At),
			excerpt(j.Error), excerpt(string(j.Payload)),
		}
		table.Add(cells[:len(headings)]...)
	}
	return listing(table, len(jobs), "No job matches.")
}

func excerpt(text string) string {
	const columns = 60
	if text == "" {
		return "-"
	}
	return terminal.Clip(text[:min(len(text), 8*columns)], columns)
}

func (a *app) export(ctx context.Context, q *admin.Queue, filter admin.Filter) error {
	// Elsewhere, a payload must keep its very bytes.
	if terminal.Interactive(os.Stdout) {
		_, err := q.Export(ctx, filter, terminal.NewJSONWriter(os.Stdout), admin.Run{})
		return err
	}
	outcome, err := a.scan("Exporting", false, func(run admin.Run) (admin.Outcome, error) { return q.Export(ctx, filter, os.Stdout, run) })
	a.remark("Exported %s.", numeral.Counted(outcome.Changed, "job"))
	return err
}

func (a *app) errorsVerb() *cobra.Command {
	var f filter
	var all bool
	cmd := f.on(a.queueVerb("errors QUEUE", `Group the dead letters by their error

Give a pattern to --error-group to list, redrive or delete its dead letters.`,
		func(ctx context.Context, q *admin.Queue, _ []string) error {
			sample := 0
			if all {
				sample = -1
			}
			stop := a.busy("Grouping")
			groups, err := q.ErrorGroups(ctx, f.Filter, sample)
			if stop(); err != nil {
				return err
			}
			table := terminal.NewTable(">count", ">tenants", "last", "example", "pattern")
			for _, g := range groups.Groups {
				table.Add(numeral.Count(g.Count), numeral.Count(g.Tenants), terminal.Moment(g.Last), g.ExampleID, g.Pattern)
			}
			text := listing(table, len(groups.Groups), "No dead letter matches.")
			if !all && groups.Examined < groups.Total {
				text += line("From the newest %s of %s; --all reads them all.", numeral.Count(groups.Examined), numeral.Count(groups.Total))
			}
			return errors.Join(report(a, groups, text), partial(groups.Missing))
		}))
	cmd.Flags().BoolVar(&all, "all", false, "read every dead letter, not only the newest 10,000 or so")
	return cmd
}

// jobAction is what a verb does with one job.
type jobAction func(ctx context.Context, q *admin.Queue, job admin.JobDetail) error

// jobVerb makes a verb for one job, named by its receipt's ID or by its caller's. If none is named and withoutJob
// is not nil, that is called with the tenant instead.
func (a *app) jobVerb(name, help string, do jobAction, withoutJob func(context.Context, *admin.Queue, string) error) *cobra.Command {
	var tenant *string
	var ref admin.JobRef
	var cmd *cobra.Command
	cmd = a.queueVerb(name+" QUEUE [JOB]", help+"\n\nJOB is the ID that enqueue printed. For a job that has an ID of your own, you can give\n--tenant and --id instead.",
		func(ctx context.Context, q *admin.Queue, args []string) error {
			if tenant != nil {
				ref.Tenant = *tenant
			}
			switch {
			case len(args) == 1 && ref.CallerID == "" && tenant == nil:
				ref.ID = args[0]
			case len(args) == 0 && ref.CallerID != "":
			case len(args) == 0 && tenant != nil && withoutJob != nil:
				return withoutJob(ctx, q, *tenant)
			default:
				return usagef("give either a job's ID, or --tenant and --id")
			}
			payload, _ := cmd.Flags().GetBool("payload") // Verbs without the flag need no payload.
			job, err := q.Job(ctx, ref, payload)
			if err != nil {
				return err
			}
			return do(ctx, q, job)
		})
	tenantFlag(cmd.Flags(), &tenant, "`name` of the tenant")
	cmd.Flags().StringVar(&ref.CallerID, "id", "", "the `ID` that the job was enqueued with")
	return cmd
}

func (a *app) showJobVerb() *cobra.Command {
	cmd := a.jobVerb("show", "Describe one job", func(_ context.Context, _ *admin.Queue, j admin.JobDetail) error {
		f := newFacts()
		f.add("id", j.ID)
		f.add("state", string(j.State))
		f.add("tenant", terminal.Name(j.Tenant))
		f.add("kind", optional(j.Kind))
		f.add("caller's id", optional(j.CallerID))
		f.add("key", optional(j.Key))
		f.add("batch", optional(j.Batch))
		f.add("priority", map[fairshard.Priority]string{fairshard.High: "high", fairshard.Low: "low"}[j.Priority])
		f.add("enqueued", terminal.Moment(j.EnqueuedAt))
		f.add("deadline", terminal.Moment(j.Deadline))
		f.add("timeout", span(j.Timeout))
		f.add("attempts", strconv.Itoa(j.Attempts))
		f.add("last error", j.Error)
		f.add("progress", j.Progress)
		f.add("size", numeral.Counted(j.Size, "byte"))
		for _, name := range slices.Sorted(maps.Keys(j.Headers)) {
			f.add("header", name+"="+j.Headers[name])
		}
		text := f.String()
		// These can be megabytes, which a table would pad every line to.
		if len(j.Payload) > 0 {
			text += line("payload: %s", j.Payload)
		}
		if len(j.Result) > 0 {
			text += line("result: %s", j.Result)
		}
		return report(a, j, text+"\n"+line("%s", j.Explanation.Text))
	}, nil)
	cmd.Flags().Bool("payload", false, "show its payload, headers and result")
	return cmd
}

func (a *app) explainVerb() *cobra.Command {
	explain := func(e admin.Explanation) error { return report(a, e, line("%s", e.Text)) }
	cmd := a.jobVerb("explain", "Say why a job, or with only --tenant a tenant, is not running",
		func(_ context.Context, _ *admin.Queue, job admin.JobDetail) error { return explain(job.Explanation) },
		func(ctx context.Context, q *admin.Queue, tenant string) error {
			detail, err := q.Tenant(ctx, tenant)
			if err != nil {
				return err
			}
			return explain(detail.Explanation)
		})
	cmd.Example = "  fairshard explain email --tenant acme"
	return cmd
}

func (a *app) cancelVerb() *cobra.Command {
	return a.destructive(a.jobVerb("cancel", "Delete one job, stopping it if it is running",
		func(ctx context.Context, q *admin.Queue, job admin.JobDetail) error {
			return a.destroy(ctx, fmt.Sprintf("cancel %s job %s of %s", job.State, job.ID, subject(q, &job.Tenant)), func() error {
				_, err := q.Cancel(ctx, fairshard.Selector{Tenant: job.Tenant, ID: job.ID})
				return err
			})
		}, nil))
}

func (a *app) runNowVerb() *cobra.Command {
	return a.jobVerb("run", "End one job's delay or backoff, or give a dead letter new attempts",
		func(ctx context.Context, q *admin.Queue, job admin.JobDetail) error {
			was, err := q.RunNow(ctx, fairshard.Selector{Tenant: job.Tenant, ID: job.ID})
			if err != nil {
				return err
			}
			if was != admin.Scheduled && was != admin.Dead {
				return a.done("Nothing to do: job %s is already %s.", job.ID, was)
			}
			return a.done("Job %s was %s, and now waits for its turn.", job.ID, was)
		}, nil)
}
