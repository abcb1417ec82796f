package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// Consume is one of the demo's consumer processes. It reports each job's start and end on standard output, before
// the job is acknowledged, and stops when its standard input is closed.
func Consume(ctx context.Context, addrs []string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the demo is over.
		stop()
	}()
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs})
	defer rdb.Close()
	q, err := fairshard.Open(ctx, rdb, queueName, fairshard.Options{MustExist: true})
	if err != nil {
		return err
	}
	defer q.Close()
	group, err := consumer.New(q, work, consumer.Options{Concurrency: workersEach, Lease: lease})
	if err != nil {
		return err
	}
	return group.Run(ctx)
}

func work(_ context.Context, job *consumer.Job) error {
	out := json.NewEncoder(os.Stdout)
	if err := out.Encode(entry{ID: job.ID, Tenant: job.Tenant, Waited: job.Waited}); err != nil {
		return fmt.Errorf("report a start: %w", err)
	}
	time.Sleep(jobTime/2 + rand.N(jobTime))
	return out.Encode(entry{ID: job.ID, Tenant: job.Tenant, Done: true})
}
