package features

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/bridge"
	"github.com/fairshard/fairshard/integration/harness"
)

// timed reports the rate at which do does count things, what it cost Redis, and the longest script.
func timed(b *testing.B, servers *harness.Servers, name string, count int, do func()) {
	b.Helper()
	harness.Must(b, servers.ResetSlowLog(b.Context(), time.Millisecond))
	before, err := servers.CPU(b.Context())
	harness.Must(b, err)
	start := time.Now()
	do()
	b.ReportMetric(float64(count)/time.Since(start).Seconds(), name+"/s")
	after, err := servers.CPU(b.Context())
	harness.Must(b, err)
	b.ReportMetric(float64((after-before).Microseconds())/float64(count), "redis-µs/"+name)
	slow, err := servers.SlowLog(b.Context())
	if harness.Must(b, err); len(slow) > 0 {
		b.ReportMetric(slow[0].Duration.Seconds()*1e3, name+"-longest-ms")
	}
}

func inParallel(b *testing.B, count int, do func(i int) error) {
	b.Helper()
	var callers errgroup.Group
	callers.SetLimit(32)
	for i := range count {
		callers.Go(func() error { return do(i) })
	}
	harness.Must(b, callers.Wait())
}

func waiting(ctx context.Context, q *fairshard.Queue, want int64) error {
	if stats, err := q.Stats(ctx); err != nil || stats.Waiting != want {
		return errors.Join(fmt.Errorf("%d jobs wait, want %d", stats.Waiting, want), err)
	}
	return nil
}

// BenchmarkCron sets 100,000 tenants' schedules, lists them, and has two tickers race over a tick of each.
func BenchmarkCron(b *testing.B) {
	const schedules = 100_000
	servers, ctx := harness.New(b, harness.Options{}), b.Context()
	rdb := servers.Client(b)
	for b.Loop() {
		harness.Must(b, servers.Flush(ctx))
		q := open(b, rdb, "cron")
		timed(b, servers, "set", schedules, func() {
			inParallel(b, schedules, func(i int) error {
				return q.SetCron(ctx, fairshard.Cron{Name: "c", Spec: "@yearly", Job: fairshard.Job{Tenant: strconv.Itoa(i)}})
			})
		})
		timed(b, servers, "listed", schedules, func() {
			for _, err := range q.AllCrons(ctx) {
				harness.Must(b, err)
			}
		})
		// Halving the times makes every schedule overdue, with no waiting.
		for _, sh := range q.Store().Shards() {
			ticks := sh.Keys().Prefix + "cron-ticks"
			harness.Must(b, rdb.ZUnionStore(ctx, ticks, &redis.ZStore{Keys: []string{ticks}, Weights: []float64{0.5}}).Err())
		}
		timed(b, servers, "tick", schedules, func() {
			var visits sync.WaitGroup
			for range 2 {
				q.Store().NewTicker().Tick(ctx, &visits, func(err error) { b.Error(err) })
			}
			visits.Wait()
		})
		harness.Must(b, waiting(ctx, q, schedules))
	}
}

// BenchmarkBridgeThenLookup bridges 200,000 entries, then looks up and cancels jobs in that backlog.
func BenchmarkBridgeThenLookup(b *testing.B) {
	const entries, picked = 200_000, 5000
	servers := harness.New(b, harness.Options{})
	rdb := servers.Client(b)
	for b.Loop() {
		ctx, stop := context.WithCancel(b.Context())
		harness.Must(b, servers.Flush(ctx))
		q := open(b, rdb, "bridged")
		harness.Must(b, rdb.LPush(ctx, "old", numbers(entries)).Err())
		var running errgroup.Group
		timed(b, servers, "entry", entries, func() {
			running.Go(func() error {
				return bridge.Run(ctx, rdb, "old", q, bridge.Options{Convert: func(entry []byte) (fairshard.Job, error) {
					return fairshard.Job{Tenant: "acme", ID: string(entry), Payload: entry}, nil
				}})
			})
			harness.Must(b, harness.Await(ctx, func() error { return waiting(ctx, q, entries) }))
		})
		job := func(i int) fairshard.Selector {
			return fairshard.Selector{Tenant: "acme", CallerID: strconv.Itoa(i * (entries / picked))}
		}
		timed(b, servers, "lookup", picked, func() {
			inParallel(b, picked, func(i int) error { _, err := q.Lookup(ctx, job(i)); return err })
		})
		timed(b, servers, "cancel", picked, func() {
			inParallel(b, picked, func(i int) error { _, err := q.Cancel(ctx, job(i)); return err })
		})
		stop()
		harness.Must(b, running.Wait())
	}
}
