package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// ranking chooses the top tenants.
type ranking struct {
	by    admin.Order
	limit int
}

func (r *ranking) register(flags *pflag.FlagSet) {
	r.by = admin.ByBacklog
	flags.Func("by", fmt.Sprintf("`order` of the tenants: one of %v (default backlog)", admin.Orders()), func(text string) (err error) {
		r.by, err = admin.ParseOrder(text)
		return err
	})
	flags.IntVarP(&r.limit, "limit", "n", 20, "`number` of tenants to show, up to 1000")
}

// describeTenants cuts names to a number of columns.
func describeTenants(tenants admin.Tenants, columns int) string {
	table := terminal.NewTable("tenant", ">waiting", ">running", ">sched", ">dead", ">oldest", ">fails", ">share", "")
	for _, t := range tenants.Top {
		note := ""
		if t.Held {
			note = "held"
		}
		table.Add(terminal.Clip(terminal.Name(t.Tenant), columns), numeral.Count(t.Waiting), numeral.Count(t.Running), numeral.Count(t.Scheduled),
			numeral.Count(t.Dead), span(t.OldestWait), fmt.Sprintf("%.0f", t.Failures), fmt.Sprintf("%.0f%%", 100*t.Share), note)
	}
	text := listing(table, len(tenants.Top), "No tenant has jobs.")
	if more := tenants.Total - int64(len(tenants.Top)); more > 0 {
		text += line("and %s more", numeral.Count(more))
	}
	return text
}

func (a *app) tenantsVerb() *cobra.Command {
	var rank ranking
	cmd := a.queueVerb("tenants QUEUE [TENANT]", `List the top tenants, or describe one

FAILS and SHARE are failed attempts and the share of worker time, in about the last minute.
A tenant that is "held" is paused, throttled or at its cap.`,
		func(ctx context.Context, q *admin.Queue, args []string) error {
			if len(args) == 1 {
				t, err := q.Tenant(ctx, args[0])
				if err != nil {
					return err
				}
				return errors.Join(report(a, t, describeTenant(t)), partial(t.Missing))
			}
			tenants, err := q.Tenants(ctx, rank.by, rank.limit)
			if err != nil {
				return err
			}
			const wholeName = 2000
			return errors.Join(report(a, tenants, describeTenants(tenants, wholeName)), partial(tenants.Missing))
		})
	rank.register(cmd.Flags())
	return cmd
}

func describeTenant(t admin.TenantDetail) string {
	f := newFacts()
	f.add("tenant", terminal.Name(t.Tenant))
	f.add("home", fmt.Sprintf("shard %d, on %s", t.Shard, t.Node))
	f.add("waiting", fmt.Sprintf("%s (%s behind a key)", numeral.Count(t.Waiting), numeral.Count(t.Blocked)))
	f.add("oldest wait", span(t.OldestWait))
	f.add("running", numeral.Count(t.Running))
	f.add("scheduled", numeral.Count(t.Scheduled))
	f.add("dead", numeral.Count(t.Dead))
	f.add("job time", span(t.JobTime))
	f.add("recent work", span(t.WorkerTime))
	f.add("recent failures", fmt.Sprintf("%.0f", t.Failures))
	f.add("paused", describePause(t.Controls.Pause))
	return f.String() + "\n" + describeControls(t.Controls) + "\n" + line("%s", t.Explanation.Text)
}

func (a *app) pauseVerb() *cobra.Command {
	var tenant *string
	var until time.Time
	var length time.Duration
	var cmd *cobra.Command
	cmd = a.queueVerb("pause QUEUE", `Stop a queue's or a tenant's jobs from starting

Running jobs go on, and enqueues are accepted.`,
		func(ctx context.Context, q *admin.Queue, _ []string) (err error) {
			now := q.Store().Now()
			if cmd.Flags().Changed("for") {
				until = now.Add(length)
			}
			if !until.IsZero() && !until.After(now) {
				return usagef("the pause would end at %s, which is not in the future", terminal.Moment(until))
			}
			if tenant == nil {
				err = q.Pause(ctx, until)
			} else {
				err = q.PauseTenant(ctx, *tenant, until)
			}
			if err != nil {
				return err
			}
			return a.done("Paused %s %s.", subject(q, tenant), describePause(fairshard.Pause{Paused: true, Until: until}))
		})
	flags := cmd.Flags()
	tenantFlag(flags, &tenant, "pause only the tenant of this `name`")
	spanFlag(flags, &length, "for", "resume by itself after this `duration`")
	timeFlag(flags, &until, "until", "resume by itself at this `time`")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	return cmd
}

func (a *app) resumeVerb() *cobra.Command {
	var tenant *string
	cmd := a.queueVerb("resume QUEUE", `End a queue's or a tenant's pause

The two are apart: resuming the queue leaves paused tenants paused.`,
		func(ctx context.Context, q *admin.Queue, _ []string) error {
			if tenant == nil {
				if err := q.Resume(ctx); err != nil {
					return err
				}
				return a.done("Resumed %s.", subject(q, nil))
			}
			before, err := q.Controls(ctx, *tenant)
			if err == nil {
				err = q.ResumeTenant(ctx, *tenant)
			}
			if err != nil {
				return err
			}
			if before.QueuePause.Paused {
				a.remark("The whole queue is still paused, %s.", describePause(before.QueuePause))
			}
			if !before.Pause.Paused {
				return a.done("Nothing to do: %s was not paused.", subject(q, tenant))
			}
			return a.done("Resumed %s.", subject(q, tenant))
		})
	tenantFlag(cmd.Flags(), &tenant, "resume the tenant of this `name`")
	return cmd
}

// subject names a queue, or one of its tenants.
func subject(q *admin.Queue, tenant *string) string {
	if tenant == nil {
		return "queue " + q.Name()
	}
	return fmt.Sprintf("tenant %s of queue %s", terminal.Name(*tenant), q.Name())
}
