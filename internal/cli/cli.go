// Package cli is the fairshard command: flags, prompts and output over the packages that do the work.
//
// # Invariants
//
//   - Results go to standard output. Progress, prompts, logs and errors go to standard error.
//   - No password is printed, and no stored text reaches a terminal as anything but text.
//   - Only enqueue, work, bench and --create make a queue.
//   - A verb that destroys something does so only after a yes, typed or given as --yes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/internal/demo"
	"github.com/fairshard/fairshard/internal/terminal"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitNotFound    = 4
	exitInterrupted = 130
)

// app is one run of the command.
type app struct {
	connection
	json, yes, dryRun bool
	// create lets the verb make its queue, with shards shards.
	create             bool
	shards, maxPayload int
	hooks              []fairshard.EnqueueHook

	// status is standard error, with room for a line of progress.
	status *terminal.Live
	// started is set once the arguments have passed cobra's checks.
	started bool
	opened  []io.Closer
}

// Main runs the command that [os.Args] names, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	logging.Disable()            // go-redis would print errors that it also returns.
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))

	a := &app{status: terminal.NewLive(os.Stderr, 5*time.Second)}
	cmd, err := a.root().ExecuteContextC(ctx)
	for _, closer := range slices.Backward(a.opened) {
		closer.Close()
	}
	if err == nil {
		return 0
	}
	status, message := statusOf(err), terminal.Safe(strings.ReplaceAll(err.Error(), "\n", "; "))
	switch {
	case !a.started:
		// Cobra's messages have lines of their own, and quote the arguments that they repeat.
		status, message = exitUsage, terminal.Safe(strings.Join(strings.Fields(err.Error()), " "))
	case ctx.Err() != nil:
		status, message = exitInterrupted, "interrupted: "+message
	}
	fmt.Fprintln(os.Stderr, "fairshard:", credentials.ReplaceAllString(message, "$1***@"))
	if status == exitUsage {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return status
}

// credentials matches those of a URL that an error repeats, because it was given where something else belongs.
var credentials = regexp.MustCompile(`(://)[^"]*@`)

func statusOf(err error) int {
	_, usage := errors.AsType[usageError](err)
	switch {
	case usage:
		return exitUsage
	case errors.Is(err, fairshard.ErrUnknown), errors.Is(err, fairshard.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, fairshard.ErrNoQueue), errors.Is(err, fairshard.ErrNoJob):
		return exitNotFound
	}
	return exitFailed
}

// usageError is a mistake in the arguments.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "fairshard",
		Short: "A fair job queue for many tenants, sharded over Redis Cluster",
		Long: `A fair job queue for many tenants, sharded over Redis Cluster.

Exit status: 0 done, 1 failed, 2 bad usage, 3 Redis unavailable or outcome unknown,
4 no such queue or job, 130 interrupted.`,
		SilenceErrors: true, SilenceUsage: true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	a.register(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	section := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, verb := range verbs {
			verb.GroupID = title
		}
		root.AddCommand(verbs...)
	}
	section("Run", a.enqueueVerb(), a.workVerb(), a.cronVerb(), a.serveVerb())
	section("Inspect", a.statsVerb(), a.topVerb(), a.tenantsVerb(), a.jobsVerb(), a.explainVerb(), a.shardsVerb(), a.doctorVerb())
	section("Control", a.policyVerb(), a.pauseVerb(), a.resumeVerb(), a.redriveVerb(), a.deleteVerb())
	section("Try", a.demoVerb(), a.benchVerb())
	return root
}

// action is what a verb does with its arguments.
type action func(ctx context.Context, args []string) error

// verb makes a command. In use, each capitalised word is an argument: optional in brackets, repeatable with dots.
// The first line of help is its summary.
func (a *app) verb(use, help string, do action) *cobra.Command {
	summary, _, _ := strings.Cut(help, "\n")
	params := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: summary, Long: help,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) < len(params) && !strings.HasPrefix(params[len(args)], "["):
				return fmt.Errorf("%s is missing; use: %s", params[len(args)], cmd.UseLine())
			case len(args) > len(params) && !strings.Contains(use, "..."):
				return fmt.Errorf("unexpected argument %q; use: %s", args[len(params)], cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			a.started = true
			return do(cmd.Context(), args)
		},
	}
}

// closing has closer closed when the command ends.
func (a *app) closing(closer io.Closer) { a.opened = append(a.opened, closer) }

func (a *app) demoVerb() *cobra.Command {
	cmd := a.verb("demo", `Watch a flood, fair shares and a recovery, on throwaway servers

It starts a real cluster if redis-server or valkey-server is on PATH, and otherwise an embedded
miniredis. It never uses --redis, takes under a minute and leaves nothing behind.`,
		func(ctx context.Context, _ []string) error {
			return demo.Run(ctx, os.Stdout, []string{"demo", "consumer"})
		})
	consumer := a.verb("consumer ADDR...", "Be one of the demo's consumers", demo.Consume)
	consumer.Hidden = true
	cmd.AddCommand(consumer)
	return cmd
}
