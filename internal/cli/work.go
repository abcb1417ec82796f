package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/internal/program"
	"github.com/fairshard/fairshard/telemetry"
)

func (a *app) workVerb() *cobra.Command {
	var cmd *cobra.Command
	var group groupFlags
	runner := &program.Runner{}
	cmd = a.verb("work QUEUE COMMAND...", `Run a program for each job

The program gets the payload on its standard input, with no shell, and the job's facts in
FAIRSHARD_JOB_QUEUE, _ID, _CALLER_ID, _TENANT, _KIND, _KEY, _BATCH, _HEADERS (JSON), _ATTEMPT,
_MAX_ATTEMPTS, _ENQUEUED_AT and _LAST_ERROR.

Exit status 0 acknowledges the job. Any status that has no flag below retries it, with the end
of the program's standard error as its error. When a job times out or is cancelled, the program's
process group gets SIGTERM, and half a second later SIGKILL.

SIGTERM or Ctrl-C lets running jobs finish within --grace, and hands the rest back.`,
		func(ctx context.Context, args []string) error {
			if cmd.ArgsLenAtDash() != 1 {
				return usagef("put -- between the queue and the program: fairshard work QUEUE -- COMMAND")
			}
			runner.Command = args[1:]
			if err := runner.Check(); err != nil {
				return usageError{err}
			}
			defer runner.Wait()
			return a.consume(ctx, args[0], group, runner.Handle)
		})
	cmd.Use, cmd.DisableFlagsInUseLine = "work QUEUE [flags] -- COMMAND [ARGUMENT...]", true
	cmd.Example = "  fairshard work email --concurrency 8 -- ./send-email --from billing"
	flags := cmd.Flags()
	group.register(flags)
	a.shardsFlag(flags)
	flags.IntSliceVar(&runner.DeadOn, "dead-on", []int{65}, "exit `statuses` that make the job a dead letter at once")
	flags.IntSliceVar(&runner.SnoozeOn, "snooze-on", []int{75}, "exit `statuses` that run it again after --snooze, at no cost in attempts")
	flags.IntSliceVar(&runner.DropOn, "drop-on", nil, "exit `statuses` that delete it without counting a success")
	flags.DurationVar(&runner.Snooze, "snooze", 30*time.Second, "how long a snoozed job waits")
	flags.BoolVar(&runner.Result, "result", false, "make the program's standard output the job's result, up to 1 MiB")
	return cmd
}

func (a *app) shardsFlag(flags *pflag.FlagSet) {
	flags.IntVar(&a.shards, "shards", 0, "`number` of shards if the queue is new (default: from 16 up, to suit the cluster)")
}

// groupFlags are the settings of a verb that consumes.
type groupFlags struct {
	consumer.Options
	backoff   time.Duration
	listen    string
	untilIdle bool
}

func (g *groupFlags) register(flags *pflag.FlagSet) {
	flags.IntVarP(&g.Concurrency, "concurrency", "c", 0, "`number` of jobs to run at once (default 32)")
	flags.Float64Var(&g.MaxTenantShare, "max-tenant-share", 0, "`fraction` of the workers that one tenant may hold (default: all)")
	flags.IntVar(&g.MaxAttempts, "max-attempts", 0, "`number` of failures that make a dead letter, unless the job says (default 25)")
	flags.DurationVar(&g.backoff, "backoff", 0, "fixed wait before each retry (default: 1s, doubling to 1h)")
	flags.DurationVar(&g.Timeout, "job-timeout", 0, "time that an attempt may take, unless the job says (default 30m)")
	flags.DurationVar(&g.Lease, "lease", 0, "a dead consumer's jobs run again after about 1.5 times this (default 15s)")
	flags.DurationVar(&g.ShutdownGrace, "grace", 0, "time for running jobs to finish after SIGTERM (default 25s)")
	flags.StringVar(&g.listen, "listen", "", "serve /metrics, /healthz and /readyz on this `address`, such as :9090")
	flags.BoolVar(&g.untilIdle, "until-idle", false, "stop once no job is running or can be claimed")
}

// openForService opens or creates a queue, waiting for Redis if that is still starting.
func (a *app) openForService(ctx context.Context, name string) (*fairshard.Queue, error) {
	a.create, a.patient = true, true
	q, err := a.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return q.Queue, nil
}

// consume runs a queue's jobs until ctx ends.
func (a *app) consume(ctx context.Context, name string, g groupFlags, handle consumer.Handler) error {
	if g.backoff < 0 {
		return usagef("--backoff is %v; it cannot be negative", g.backoff)
	}
	if g.backoff > 0 {
		g.Backoff = func(*consumer.Job, error) time.Duration { return g.backoff }
	}
	q, err := a.openForService(ctx, name)
	if err != nil {
		return err
	}
	metrics := telemetry.NewMetrics()
	g.Observe = func(event consumer.Event) {
		metrics.Observe(event)
		if job := event.Job; event.Outcome == consumer.Retried {
			slog.Warn("job failed, and will be retried", "tenant", job.Tenant, "job", job.ID, "attempt", job.Attempt, "error", event.Err)
		}
	}
	group, err := consumer.New(q, handle, g.Options)
	if err != nil {
		return usageError{err}
	}
	if g.listen != "" {
		metrics.Watch(name, group)
		if err := a.serveProbes(g.listen, group, metrics); err != nil {
			return err
		}
	}
	slog.Info("consuming", "queue", name, "shards", q.Shards(), "workers", group.Health().Concurrency)
	defer context.AfterFunc(ctx, func() { slog.Info("stopping; running jobs may finish") })()
	if g.untilIdle {
		return group.RunUntilIdle(ctx)
	}
	return group.Run(ctx)
}

func (a *app) serveProbes(addr string, group *consumer.Group, metrics *telemetry.Metrics) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(metrics))
	mux.Handle("GET /healthz", telemetry.Liveness(group))
	mux.Handle("GET /readyz", telemetry.Readiness(group))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	a.closing(server)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("metrics and probes are no longer served", "error", err)
		}
	}()
	slog.Info("serving metrics and probes", "url", "http://"+listener.Addr().String())
	return nil
}

// metricsHandler serves the given metrics, and those of this process.
func metricsHandler(metrics ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
