package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
)

// connect returns the servers' admin, which is closed when the command ends.
func (a *app) connect(ctx context.Context) (*admin.Admin, error) {
	rdb, err := a.dial(ctx)
	if err != nil {
		return nil, err
	}
	a.closing(rdb)
	adm, err := admin.New(rdb, admin.Options{Prefix: setting(a.prefix, "FAIRSHARD_PREFIX"), Timeout: a.timeout, MaxPayload: a.maxPayload, Hooks: a.hooks})
	if err != nil {
		return nil, err
	}
	a.closing(adm)
	return adm, nil
}

// open connects, and opens a queue that must exist unless the verb creates it.
func (a *app) open(ctx context.Context, name string) (*admin.Queue, error) {
	adm, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	q, err := find(ctx, adm, name)
	missing := errors.Is(err, fairshard.ErrNoQueue)
	// For a queue that exists, Create checks the number of shards.
	if a.create && (missing || err == nil && a.shards != 0) {
		if q, err = adm.Create(ctx, name, a.shards); err == nil && missing {
			a.remark("Created queue %s, with %d shards.", name, q.Shards())
		}
	}
	return q, err
}

// find opens a queue that exists, or says which do.
func find(ctx context.Context, adm *admin.Admin, name string) (*admin.Queue, error) {
	q, err := adm.Queue(ctx, name)
	if errors.Is(err, fairshard.ErrNoQueue) {
		names, _ := adm.Queues(ctx) // They are only a hint.
		if len(names) > 0 {
			err = fmt.Errorf("%w (the queues are: %.500s)", err, strings.Join(names, ", "))
		}
	}
	return q, err
}

// queueAction is what a verb does with its queue, and the arguments after it.
type queueAction func(ctx context.Context, q *admin.Queue, args []string) error

// queueVerb is [app.verb] for one whose first argument is a queue.
func (a *app) queueVerb(use, help string, do queueAction) *cobra.Command {
	return a.verb(use, help, func(ctx context.Context, args []string) error {
		q, err := a.open(ctx, args[0])
		if err != nil {
			return err
		}
		return do(ctx, q, args[1:])
	})
}

// family makes a verb that has others below it. Given only a queue, it is the first of them.
func family(name, summary string, verbs ...*cobra.Command) *cobra.Command {
	list := verbs[0]
	cmd := &cobra.Command{
		Use: name + " QUEUE", Short: summary, Long: summary + "\n\nWith a queue in place of a command, it is '" + list.Name() + "'.",
		PreRunE: list.PreRunE, RunE: list.RunE,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return cobra.NoArgs(cmd, args)
			}
			return list.Args(cmd, args)
		},
	}
	cmd.Flags().AddFlagSet(list.Flags())
	cmd.AddCommand(verbs...)
	return cmd
}

// creating lets a verb that configures a queue do so before the queue has had a job.
func (a *app) creating(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.create, "create", false, "create the queue if it is new")
	a.shardsFlag(cmd.Flags())
	return cmd
}
