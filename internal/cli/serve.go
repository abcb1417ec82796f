package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/telemetry"
)

func (a *app) serveVerb() *cobra.Command {
	var options web.Options
	var store telemetry.StoreOptions
	var listen string
	cmd := a.verb("serve", `Serve the dashboard, the HTTP API and /metrics

Anywhere but on loopback it needs a token of 16 characters or more, from the environment:
FAIRSHARD_TOKEN may do everything, FAIRSHARD_READ_TOKEN may only read, and
FAIRSHARD_ENQUEUE_TOKEN may only enqueue.`,
		func(ctx context.Context, _ []string) error {
			metrics := telemetry.NewMetrics()
			a.patient, a.hooks = true, []fairshard.EnqueueHook{metrics.OnEnqueue}
			adm, err := a.connect(ctx)
			if err != nil {
				return err
			}
			options.Token, options.ReadToken = os.Getenv("FAIRSHARD_TOKEN"), os.Getenv("FAIRSHARD_READ_TOKEN")
			options.EnqueueToken = os.Getenv("FAIRSHARD_ENQUEUE_TOKEN")
			options.Metrics = metricsHandler(metrics, telemetry.NewStoreMetrics(adm, store))
			handler, err := web.New(adm, options)
			if err != nil {
				return usageError{err}
			}
			listener, err := handler.Listen(listen)
			if errors.Is(err, web.ErrNeedsToken) {
				return usagef("%w; set FAIRSHARD_TOKEN", err)
			} else if err != nil {
				return err
			}
			slog.Info("serving the dashboard", "url", "http://"+listener.Addr().String()+options.Path)
			return handler.Serve(ctx, listener)
		})
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", web.DefaultAddr, "`address` to listen on")
	flags.StringSliceVar(&options.Hosts, "host", nil, "host `names` that it is reached by, besides localhost and IP addresses")
	flags.StringVar(&options.Path, "path", "", "`path` to serve under, such as /jobs")
	flags.BoolVar(&options.ShowPayloads, "show-payloads", false, "show payloads, headers and results, and allow exports")
	flags.BoolVar(&options.ReadOnly, "read-only", false, "refuse every change, enqueues too")
	flags.IntVar(&store.TopTenants, "top-tenants", 0, "give this `number` of each queue's top tenants their own metrics")
	a.maxPayloadFlag(flags)
	return cmd
}
