package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// loadTable has the given columns, and then those of [loadCells].
func loadTable(headings ...string) terminal.Table {
	return terminal.NewTable(append(headings, ">waiting", ">runnable", ">running", ">scheduled", ">dead", ">tenants", ">oldest")...)
}

func loadCells(l admin.Load, first ...string) []string {
	for _, n := range []int64{l.Waiting, l.Runnable, l.Running, l.Scheduled, l.Dead, l.Tenants} {
		first = append(first, numeral.Count(n))
	}
	return append(first, span(l.OldestRunnable))
}

func describePause(p fairshard.Pause) string {
	switch {
	case !p.Paused:
		return ""
	case p.Until.IsZero():
		return "until resumed"
	}
	return "until " + terminal.Moment(p.Until)
}

func describeWorkers(o admin.Overview) string {
	switch {
	case o.ConsumersUnknown:
		return "unknown"
	case len(o.Consumers) == 0:
		return "none: no consumer is running"
	}
	return fmt.Sprintf("%s of %s busy, in %s", numeral.Count(o.Busy), numeral.Count(o.Workers), numeral.Counted(len(o.Consumers), "consumer"))
}

func (a *app) statsVerb() *cobra.Command {
	return a.verb("stats [QUEUE]", "Count a queue's jobs and list its consumers, or list all queues",
		func(ctx context.Context, args []string) error {
			if len(args) == 0 {
				return a.listQueues(ctx)
			}
			q, err := a.open(ctx, args[0])
			if err != nil {
				return err
			}
			o, err := q.Overview(ctx)
			if err != nil {
				return err
			}
			return errors.Join(report(a, o, describeOverview(o)), partial(o.Missing))
		})
}

func describeOverview(o admin.Overview) string {
	f := newFacts()
	f.add("queue", fmt.Sprintf("%s (%s on %s)", o.Queue, numeral.Counted(len(o.Shards), "shard"), numeral.Counted(len(o.Nodes), "node")))
	f.add("paused", describePause(o.Pause))
	f.add("waiting", fmt.Sprintf("%s (%s runnable, %s behind a key)", numeral.Count(o.Waiting), numeral.Count(o.Runnable), numeral.Count(o.Blocked)))
	f.add("oldest runnable", span(o.OldestRunnable))
	f.add("running", numeral.Count(o.Running))
	f.add("scheduled", numeral.Count(o.Scheduled))
	f.add("dead", numeral.Count(o.Dead))
	f.add("dead letters kept", span(o.DeadMaxAge))
	f.add("tenants", numeral.Count(o.Tenants))
	f.add("workers", describeWorkers(o))
	if len(o.Consumers) == 0 {
		return f.String()
	}
	table := terminal.NewTable("consumer", "host", ">pid", ">busy", ">workers", ">up")
	for _, c := range o.Consumers {
		table.Add(c.ID, c.Host, strconv.Itoa(c.PID), numeral.Count(c.Busy), numeral.Count(c.Concurrency), terminal.Span(o.Time.Sub(c.Started)))
	}
	return f.String() + "\n" + table.String()
}

func (a *app) listQueues(ctx context.Context) error {
	adm, err := a.connect(ctx)
	if err != nil {
		return err
	}
	names, err := adm.Queues(ctx)
	if err != nil {
		return err
	}
	overviews, table := []admin.Overview{}, loadTable("queue", "state", ">workers")
	for _, name := range names {
		var o admin.Overview
		q, failure := adm.Queue(ctx, name)
		if failure == nil {
			o, failure = q.Overview(ctx)
		}
		if err = errors.Join(err, failure, partial(o.Missing)); failure != nil {
			continue
		}
		state := "active"
		if o.Pause.Paused {
			state = "paused"
		}
		overviews = append(overviews, o)
		table.Add(loadCells(o.Load, name, state, numeral.Count(o.Workers))...)
	}
	return errors.Join(err, report(a, overviews, listing(table, len(names), "There are no queues.")))
}

func (a *app) shardsVerb() *cobra.Command {
	var tenant *string
	cmd := a.queueVerb("shards QUEUE", "Show how a queue's shards and load fall on the nodes",
		func(ctx context.Context, q *admin.Queue, _ []string) error {
			if tenant != nil {
				return a.locate(ctx, q, *tenant)
			}
			o, err := q.Overview(ctx)
			if err != nil {
				return err
			}
			shards, nodes, silent := loadTable(">shard", ">slot", "node"), loadTable("node", ">shards", ">replicas"), ""
			for _, s := range o.Shards {
				cells := loadCells(s.Load, strconv.Itoa(s.Shard), strconv.Itoa(s.Slot), s.Node)
				if s.Error != "" {
					cells, silent = cells[:3], silent+line("shard %d: %s", s.Shard, s.Error)
				}
				shards.Add(cells...)
			}
			for _, n := range o.Nodes {
				nodes.Add(loadCells(n.Load, n.Addr, strconv.Itoa(len(n.Shards)), strconv.Itoa(len(n.Replicas)))...)
			}
			return errors.Join(report(a, struct {
				Shards []admin.ShardLoad `json:"shards"`
				Nodes  []admin.NodeLoad  `json:"nodes"`
			}{o.Shards, o.Nodes}, shards.String()+silent+"\n"+nodes.String()), partial(o.Missing))
		})
	tenantFlag(cmd.Flags(), &tenant, "show only where the tenant of this `name` lives")
	return cmd
}

func (a *app) locate(ctx context.Context, q *admin.Queue, tenant string) error {
	at, err := q.Locate(ctx, tenant)
	if err != nil {
		return err
	}
	f := newFacts()
	f.add("shard", strconv.Itoa(at.Shard))
	f.add("node", at.Node)
	f.add("keys", at.Keys.Prefix+"*")
	return report(a, struct {
		Shard int    `json:"shard"`
		Node  string `json:"node"`
		Keys  string `json:"keys"`
	}{at.Shard, at.Node, at.Keys.Prefix}, f.String())
}

func (a *app) doctorVerb() *cobra.Command {
	return a.verb("doctor [QUEUE...]", `Check the servers and the queues, and give a remedy for each fault

It looks at eviction, memory, persistence, replicas, ACL, stuck slots, uneven shards and
growing processing lists. The exit status is 1 if it finds a problem, and 0 for warnings.`,
		func(ctx context.Context, queues []string) error {
			adm, err := a.connect(ctx)
			if err != nil {
				return err
			}
			findings, err := adm.Doctor(ctx, queues...)
			if err != nil {
				return err
			}
			text, counts := "", map[admin.Severity]int{}
			for _, f := range findings {
				counts[f.Severity]++
				if f.Subject != "" {
					f.Detail = f.Subject + ": " + f.Detail
				}
				text += line("%-8s %-12s %s", f.Severity, f.Check, f.Detail)
				if f.Remedy != "" {
					text += line("%-21s Remedy: %s", "", f.Remedy)
				}
			}
			problems := numeral.Counted(counts[admin.Problem], "problem")
			err = report(a, findings, text+"\n"+line("%s, %s.", problems, numeral.Counted(counts[admin.Warning], "warning")))
			if counts[admin.Problem] > 0 {
				return errors.Join(err, errors.New("found "+problems))
			}
			return err
		})
}
