package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
	"github.com/fairshard/fairshard/tenant"
)

// policyEdits are the changes that flags ask for. Fields that they do not name stay as they are.
type policyEdits []func(*tenant.Policy)

func (e *policyEdits) register(flags *pflag.FlagSet) {
	limitFlag(flags, e, "weight", "`share` of worker time against other busy tenants, from 1 to 1000", func(p *tenant.Policy) *int { return &p.Weight })
	limitFlag(flags, e, "max-concurrency", "most `jobs` that run at once, over all consumers", func(p *tenant.Policy) *int { return &p.MaxConcurrency })
	limitFlag(flags, e, "rate", "most `jobs` started a second, over all consumers", func(p *tenant.Policy) *float64 { return &p.Rate })
	limitFlag(flags, e, "burst", "`jobs` that may start at once under a rate", func(p *tenant.Policy) *int { return &p.Burst })
	limitFlag(flags, e, "max-backlog", "waiting and scheduled `jobs` at which enqueues are refused", func(p *tenant.Policy) *int64 { return &p.MaxBacklog })
}

func limitFlag[N int | int64 | float64](flags *pflag.FlagSet, edits *policyEdits, name, usage string, field func(*tenant.Policy) *N) {
	flags.Func(name, usage, func(text string) error {
		value, err := strconv.ParseFloat(text, 64)
		switch {
		case text == "inherit":
			value = 0
		case text == "unlimited":
			value = tenant.Unlimited
		// 0 inherits in the library, but whoever types it here more likely means to stop the tenant.
		case err != nil || !(value > 0) || float64(N(value)) != value:
			return errors.New(`use a number above 0 (whole, except for a rate), "unlimited" or "inherit"; to stop a tenant, pause it`)
		}
		*edits = append(*edits, func(p *tenant.Policy) { *field(p) = N(value) })
		return nil
	})
}

func (e policyEdits) apply(p tenant.Policy) tenant.Policy {
	for _, edit := range e {
		edit(&p)
	}
	return p
}

func policyTable(name string, more ...string) terminal.Table {
	return terminal.NewTable(append([]string{name, ">weight", ">max concurrency", ">rate", ">burst", ">max backlog"}, more...)...)
}

// policyCells shows what inherits as a dash.
func policyCells(name string, p tenant.Policy) []string {
	cells := []string{name}
	for _, limit := range []float64{float64(p.Weight), float64(p.MaxConcurrency), p.Rate, float64(p.Burst), float64(p.MaxBacklog)} {
		cells = append(cells, cmp.Or(map[float64]string{0: "-", tenant.Unlimited: "unlimited"}[limit], strconv.FormatFloat(limit, 'f', -1, 64)))
	}
	return cells
}

func tenantPolicyCells(name string, p tenant.Policy) []string {
	return append(policyCells(name, p), optional(p.Plan), map[bool]string{false: "no", true: "yes"}[p.Spread])
}

func describeControls(c fairshard.Controls) string {
	table := policyTable("policy", "plan", "spread")
	table.Add(tenantPolicyCells("own", c.Policy)...)
	table.Add(tenantPolicyCells("effective", c.Effective)...)
	return table.String()
}

func (a *app) policyVerb() *cobra.Command {
	return family("policy", "Read and set tenants' weights, limits and plans",
		a.queueVerb("list QUEUE", "List the tenants that have a policy of their own", a.listPolicies),
		a.queueVerb("get QUEUE TENANT", "Show a tenant's own policy, and the one in effect", a.showPolicy),
		a.creating(a.setPolicyVerb()),
		a.destructive(a.queueVerb("delete QUEUE TENANT", "Return a tenant to the default plan",
			func(ctx context.Context, q *admin.Queue, args []string) error {
				controls, err := q.Controls(ctx, args[0])
				if err != nil {
					return err
				}
				if controls.Policy == (tenant.Policy{}) {
					return a.done("Nothing to do: %s has no policy of its own.", subject(q, &args[0]))
				}
				return a.destroy(ctx, "delete the policy of "+subject(q, &args[0]), func() error { return q.DeletePolicy(ctx, args[0]) })
			})),
		a.creating(a.importPoliciesVerb()),
		a.queueVerb("export QUEUE", "Print the tenants' policies as JSON Lines, for 'policy import'", exportPolicies),
		family("plan", "Read and set the plans that tenants inherit from",
			a.queueVerb("list QUEUE", "List the plans", a.listPlans),
			a.creating(a.setPlanVerb()),
			a.destructive(a.queueVerb("delete QUEUE [PLAN]", "Delete a plan that no tenant is on, or with no name the default plan", a.deletePlan))),
	)
}

func readPolicies(ctx context.Context, q *admin.Queue) ([]fairshard.TenantPolicy, error) {
	policies, err := collect(q.Policies(ctx))
	slices.SortFunc(policies, func(a, b fairshard.TenantPolicy) int { return cmp.Compare(a.Tenant, b.Tenant) })
	return policies, err
}

func (a *app) listPolicies(ctx context.Context, q *admin.Queue, _ []string) error {
	policies, err := readPolicies(ctx, q)
	if err != nil {
		return err
	}
	table := policyTable("tenant", "plan", "spread")
	for _, p := range policies {
		table.Add(tenantPolicyCells(terminal.Name(p.Tenant), p.Policy)...)
	}
	return report(a, policies, listing(table, len(policies), "No tenant has a policy of its own."))
}

func exportPolicies(ctx context.Context, q *admin.Queue, _ []string) error {
	policies, err := readPolicies(ctx, q)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(terminal.NewJSONWriter(os.Stdout))
	for _, p := range policies {
		if err := jobfile.WritePolicy(out, p); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (a *app) showPolicy(ctx context.Context, q *admin.Queue, args []string) error {
	controls, err := q.Controls(ctx, args[0])
	if err != nil {
		return err
	}
	return report(a, controls, describeControls(controls))
}

const limitsHelp = `Only the fields that you name change. Each takes a number, or "inherit" to clear it;
--max-concurrency, --rate and --max-backlog also take "unlimited".`

func (a *app) setPolicyVerb() *cobra.Command {
	var edits policyEdits
	cmd := a.queueVerb("set QUEUE TENANT", "Change a tenant's policy\n\n"+limitsHelp,
		func(ctx context.Context, q *admin.Queue, args []string) error {
			controls, err := q.Controls(ctx, args[0])
			if err == nil {
				err = q.SetPolicy(ctx, args[0], edits.apply(controls.Policy))
			}
			if err != nil {
				return err
			}
			return a.showPolicy(ctx, q, args)
		})
	cmd.Example = "  fairshard policy set email acme --weight 3 --max-concurrency 10 --rate unlimited"
	flags := cmd.Flags()
	edits.register(flags)
	flags.Func("plan", "`name` of the plan to inherit from, or \"\" for the default plan", func(name string) error {
		edits = append(edits, func(p *tenant.Policy) { p.Plan = name })
		return nil
	})
	flags.BoolFunc("spread", "put the tenant's jobs on all shards, and give up their order; --spread=false ends that", func(text string) error {
		spread, err := strconv.ParseBool(text)
		edits = append(edits, func(p *tenant.Policy) { p.Spread = spread })
		return err
	})
	cmd.MarkFlagsOneRequired("weight", "max-concurrency", "rate", "burst", "max-backlog", "plan", "spread")
	return cmd
}

func (a *app) importPoliciesVerb() *cobra.Command {
	var path string
	cmd := a.verb("import QUEUE", `Set many tenants' policies from a file

The file is JSON Lines, such as {"tenant":"acme","weight":3,"plan":"pro"}. Each line replaces
that tenant's policy; other tenants keep theirs. If any line is bad, nothing is set.`,
		func(ctx context.Context, args []string) error {
			file, err := a.input(path)
			if err != nil {
				return err
			}
			policies, err := jobfile.ReadPolicies(file)
			if err != nil {
				return fmt.Errorf("%w; no policy was set", err)
			}
			count := numeral.Counted(len(policies), "policy")
			if a.dryRun {
				return a.done("Would set %s.", count)
			}
			q, err := a.open(ctx, args[0])
			if err == nil {
				stop := a.busy("Setting " + count)
				err = q.SetPolicies(ctx, policies)
				stop()
			}
			if err != nil {
				return err
			}
			return a.done("Set %s.", count)
		})
	cmd.Flags().StringVarP(&path, "file", "f", "", "`path` of the file, or - for standard input")
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "check the file, and set nothing")
	cmd.MarkFlagsOneRequired("file")
	return cmd
}

// planNamed returns the plan that an optional argument names.
func planNamed(args []string) string {
	if len(args) == 0 {
		return fairshard.DefaultPlan
	}
	return args[0]
}

func planTitle(name string) string {
	if name == fairshard.DefaultPlan {
		return "(default)"
	}
	return terminal.Name(name)
}

func (a *app) listPlans(ctx context.Context, q *admin.Queue, _ []string) error {
	plans, err := q.Plans(ctx)
	if err != nil {
		return err
	}
	table := policyTable("plan")
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		table.Add(policyCells(planTitle(name), plans[name])...)
	}
	return report(a, plans, listing(table, len(plans), "There are no plans."))
}

func (a *app) setPlanVerb() *cobra.Command {
	var edits policyEdits
	cmd := a.queueVerb("set QUEUE [PLAN]", "Add or change a plan, or with no name the default plan of all tenants\n\n"+limitsHelp,
		func(ctx context.Context, q *admin.Queue, args []string) error {
			name := planNamed(args)
			plans, err := q.Plans(ctx)
			if err == nil {
				err = q.SetPlan(ctx, name, edits.apply(plans[name]))
			}
			if err != nil {
				return err
			}
			return a.listPlans(ctx, q, nil)
		})
	edits.register(cmd.Flags())
	return cmd
}

func (a *app) deletePlan(ctx context.Context, q *admin.Queue, args []string) error {
	name := planNamed(args)
	plans, err := q.Plans(ctx)
	if err != nil {
		return err
	}
	if _, exists := plans[name]; !exists {
		return a.done("Nothing to do: queue %s has no plan %s.", q.Name(), planTitle(name))
	}
	return a.destroy(ctx, fmt.Sprintf("delete plan %s of queue %s", planTitle(name), q.Name()), func() error { return q.DeletePlan(ctx, name) })
}
