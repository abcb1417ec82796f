package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// sample is one frame of top.
type sample struct {
	admin.Overview
	// Rates is nil in the first frame.
	Rates *rates             `json:"rates,omitempty"`
	Top   []admin.TenantLoad `json:"top"`

	tenants admin.Tenants
}

// rates are jobs a second since the frame before.
type rates struct {
	Enqueued  float64 `json:"enqueued"`
	Succeeded float64 `json:"succeeded"`
	Failed    float64 `json:"failed"`
}

func (a *app) topVerb() *cobra.Command {
	var rank ranking
	var interval time.Duration
	var frames int
	cmd := a.queueVerb("top QUEUE", `Watch a queue and its top tenants, live

The columns are those of 'tenants'. With --json, each frame is a line. Ctrl-C ends it.`,
		func(ctx context.Context, q *admin.Queue, _ []string) error {
			if interval < 100*time.Millisecond {
				return usagef("--interval is %v; use at least 100ms", interval)
			}
			view := terminal.NewLive(os.Stdout, 0)
			var last sample
			for frame := 1; ; frame++ {
				next, err := takeSample(ctx, q, rank, last)
				switch {
				case ctx.Err() != nil:
					return nil //nolint:nilerr // Ctrl-C is how it ends.
				case err != nil && (frame == 1 || errors.Is(err, fairshard.ErrNoQueue)):
					return err
				case err != nil && a.json:
					a.remark("%v", err)
				case err != nil:
					view.Show(line("OUT OF DATE: %v", err) + last.describe(rank.by))
				case a.json:
					last = next
					if err := jsonLines().Encode(next); err != nil {
						return err
					}
				default:
					last = next
					view.Show(next.describe(rank.by))
				}
				if frame == frames {
					return err
				}
				_ = sleep(ctx, interval) // The next sample sees its error.
			}
		})
	rank.register(cmd.Flags())
	cmd.Flags().DurationVar(&interval, "interval", time.Second, "time between frames")
	cmd.Flags().IntVar(&frames, "count", 0, "stop after this `number` of frames")
	return cmd
}

func takeSample(ctx context.Context, q *admin.Queue, rank ranking, last sample) (s sample, err error) {
	if s.Overview, err = q.Overview(ctx); err != nil {
		return s, err
	}
	if s.tenants, err = q.Tenants(ctx, rank.by, rank.limit); err != nil {
		return s, err
	}
	s.Top = s.tenants.Top
	if seconds := s.Time.Sub(last.Time).Seconds(); len(last.Shards) == len(s.Shards) && seconds > 0 {
		s.Rates = &rates{}
		for i, now := range s.Shards {
			if before := last.Shards[i]; now.Error == "" && before.Error == "" {
				s.Rates.Enqueued += float64(max(now.Enqueued-before.Enqueued, 0)) / seconds
				s.Rates.Succeeded += float64(max(now.Succeeded-before.Succeeded, 0)) / seconds
				s.Rates.Failed += float64(max(now.Failed-before.Failed, 0)) / seconds
			}
		}
	}
	return s, nil
}

func (s sample) describe(by admin.Order) string {
	speed := "measuring"
	if r := s.Rates; r != nil {
		whole := func(rate float64) string { return numeral.Count(int64(rate + 0.5)) }
		speed = fmt.Sprintf("%s enqueued, %s succeeded, %s failed", whole(r.Enqueued), whole(r.Succeeded), whole(r.Failed))
	}
	f := newFacts()
	f.add("queue", fmt.Sprintf("%s at %s, tenants by %s", s.Queue, s.Time.Local().Format(time.TimeOnly), by))
	f.add("PAUSED", describePause(s.Pause))
	if len(s.Missing) > 0 {
		f.add("NO ANSWER", fmt.Sprintf("from shards %v, which are left out", s.Missing))
	}
	f.add("jobs", fmt.Sprintf("%s waiting, %s running, %s scheduled, %s dead",
		numeral.Count(s.Waiting), numeral.Count(s.Running), numeral.Count(s.Scheduled), numeral.Count(s.Dead)))
	f.add("a second", speed)
	f.add("workers", describeWorkers(s.Overview))
	return f.String() + "\n" + describeTenants(s.tenants, 20) + "\n"
}
