package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// syntheticKind marks made-up jobs, so that a made-up consumer never acknowledges a real one.
const syntheticKind = "fairshard.bench"

// synthetic describes made-up jobs.
type synthetic struct{ tenants, size int }

func (s *synthetic) register(flags *pflag.FlagSet, tenants int) {
	flags.IntVar(&s.tenants, "tenants", tenants, "`number` of tenants")
	flags.IntVar(&s.size, "size", 100, "`bytes` in each payload")
}

// jobs returns a function that makes a job for the tenant of a rank, from 1.
func (s synthetic) jobs() (func(rank int) fairshard.Job, error) {
	if s.tenants < 1 || s.size < 0 || s.size > 4<<20 {
		return nil, usagef("--tenants must be at least 1, and --size from 0 to 4194304")
	}
	payload := bytes.Repeat([]byte("x"), s.size)
	return func(rank int) fairshard.Job {
		return fairshard.Job{Tenant: fmt.Sprintf("tenant-%02d", rank), Kind: syntheticKind, Payload: payload}
	}, nil
}

// steadyLoad enqueues at a fixed rate.
type steadyLoad struct {
	synthetic
	rate     float64
	duration time.Duration
	ledger   bool

	accepted, refused, unknown int
}

func (a *app) produceVerb() *cobra.Command {
	var load steadyLoad
	cmd := a.verb("produce QUEUE", `Enqueue made-up jobs at a steady rate

A few tenants get most of the jobs. It rides out trouble with Redis, and ends by saying how many
jobs were accepted. They stay in the queue, for 'bench consume'.`,
		func(ctx context.Context, args []string) error {
			newJob, err := load.jobs()
			if err != nil {
				return err
			}
			if !(load.rate > 0 && load.rate <= 1e7) || load.duration < 0 {
				return usagef("--rate must be above 0 and at most 10000000, and --duration cannot be negative")
			}
			q, err := a.openForService(ctx, args[0])
			if err != nil {
				return err
			}
			slog.Info("producing", "queue", q.Name(), "rate", load.rate)
			err = load.run(ctx, q, newJob)
			fmt.Fprintf(os.Stderr, "accepted %d jobs; %d refused; %d outcome unknown\n", load.accepted, load.refused, load.unknown)
			return err
		})
	flags := cmd.Flags()
	load.register(flags, 20)
	a.shardsFlag(flags)
	flags.Float64Var(&load.rate, "rate", 100, "`jobs` a second")
	flags.DurationVar(&load.duration, "duration", 0, "how long to go on (default: until stopped)")
	flags.BoolVar(&load.ledger, "ledger", false, `print "accepted ID" for each job that is accepted`)
	return cmd
}

func (l *steadyLoad) run(ctx context.Context, q *fairshard.Queue, newJob func(rank int) fairshard.Job) error {
	const pace = 10 * time.Millisecond
	out := bufio.NewWriter(os.Stdout)
	start, offered := time.Now(), 0
	for last := false; !last && sleep(ctx, pace) == nil; {
		elapsed := time.Since(start)
		if last = l.duration > 0 && elapsed >= l.duration; last {
			elapsed = l.duration
		}
		due := int(math.Round(l.rate * elapsed.Seconds()))
		// After a stall it makes up for a second at most.
		jobs := make([]fairshard.Job, min(due-offered, int(l.rate)+1, 100_000))
		offered = due
		for i := range jobs {
			jobs[i] = newJob(int(math.Pow(float64(l.tenants+1), rand.Float64())))
		}
		// A stop lets the batch finish, so that its outcome is known.
		receipts, err := q.EnqueueBatch(context.WithoutCancel(ctx), jobs)
		if err != nil {
			slog.Warn("some jobs were not accepted", "error", err)
		}
		for _, receipt := range receipts {
			switch {
			case errors.Is(receipt.Err, fairshard.ErrUnknown):
				l.unknown++
			case receipt.Err != nil:
				l.refused++
			default:
				if l.accepted++; l.ledger {
					fmt.Fprintln(out, "accepted", receipt.ID)
				}
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) consumeVerb() *cobra.Command {
	var group groupFlags
	var jobTime time.Duration
	var failures float64
	var ledger bool
	handle := func(ctx context.Context, job *consumer.Job) error {
		if job.Kind != syntheticKind {
			slog.Warn("a job that 'bench produce' did not make is put back for a minute", "job", job.ID)
			return consumer.Snooze(time.Minute)
		}
		err := sleep(ctx, jobTime/2+rand.N(jobTime+1))
		switch {
		case err == nil && rand.Float64() < failures:
			err = errors.New("simulated failure")
		case err == nil && ledger:
			_, err = fmt.Println("done", job.ID)
		}
		return err
	}
	cmd := a.verb("consume QUEUE", `Pretend to do the jobs of 'bench produce'

Any other job in the queue is left in it.`,
		func(ctx context.Context, args []string) error {
			if jobTime < 0 || !(failures >= 0 && failures <= 1) {
				return usagef("--job-time cannot be negative, and --fail must be from 0 to 1")
			}
			return a.consume(ctx, args[0], group, handle)
		})
	flags := cmd.Flags()
	group.register(flags)
	a.shardsFlag(flags)
	flags.DurationVar(&jobTime, "job-time", 20*time.Millisecond, "mean time that a job takes")
	flags.Float64Var(&failures, "fail", 0, "`fraction` of the attempts that fail")
	flags.BoolVar(&ledger, "ledger", false, `print "done ID" before each job is acknowledged`)
	return cmd
}
