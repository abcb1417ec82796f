package faults

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
)

func TestMain(m *testing.M) {
	workerRole.Serve()
	// The tests mostly wait, so more can run at once than there are cores. The command line still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// task is a job's payload: its number in the ledger, and what its handler is to do.
type task struct {
	N        int
	Tenant   string        `json:",omitempty"`
	Key      string        `json:",omitempty"`
	Work     time.Duration `json:",omitempty"`
	Failures int           `json:",omitempty"` // attempts that fail before one succeeds
	Poison   bool          `json:",omitempty"` // kills its process
	Padding  string        `json:",omitempty"`
}

// worker describes a consumer.
type worker struct {
	Concurrency int
	Lease       time.Duration
	Grace       time.Duration
	// Hang has handlers wait for their context instead of working.
	Hang bool
	// Stubborn has handlers finish their work whatever becomes of their context.
	Stubborn bool
	// Fail has handlers fail after their work.
	Fail bool
}

// run consumes until ctx ends.
func (w worker) run(ctx context.Context, q *fairshard.Queue, log *slog.Logger, report func(event)) error {
	handle := func(ctx context.Context, job *consumer.Job) error {
		e := event{Attempt: job.Attempt, At: time.Now()}
		if err := json.Unmarshal(job.Payload, &e.Task); err != nil {
			panic(fmt.Sprintf("job %s has the payload %q", job.ID, job.Payload))
		}
		e.Task.Padding = ""
		report(e)
		e.Outcome = w.work(ctx, e)
		e.At = time.Now()
		report(e)
		if e.Outcome != succeeded {
			return errors.New(string(e.Outcome))
		}
		return nil
	}
	group, err := consumer.New(q, handle, consumer.Options{
		Concurrency: w.Concurrency, Lease: w.Lease, ShutdownGrace: w.Grace, Logger: log,
		Backoff: func(*consumer.Job, error) time.Duration { return 50 * time.Millisecond },
	})
	if err != nil {
		return err
	}
	return group.Run(ctx)
}

func (w worker) work(ctx context.Context, e event) outcome {
	done, stop := time.After(e.Task.Work), ctx.Done()
	if w.Hang {
		done = nil
	}
	if w.Stubborn {
		stop = nil
	}
	select {
	case <-stop:
		return cancelled
	case <-done:
	}
	if e.Task.Poison {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	if w.Fail || e.Attempt <= e.Task.Failures {
		return failed
	}
	return succeeded
}

// workerProcess is all that a child needs to know.
type workerProcess struct {
	Worker     worker
	Addrs      []string
	Cluster    bool
	MasterName string
}

// A child prints its events as JSON, and its log as text.
var workerRole = harness.Role[workerProcess]{Name: "worker", Run: func(ctx context.Context, p workerProcess) error {
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: p.Addrs, IsClusterMode: p.Cluster, MasterName: p.MasterName})
	defer rdb.Close()
	var q *fairshard.Queue
	if err := harness.Await(ctx, func() (err error) { // it may start during a fault
		q, err = fairshard.Open(ctx, rdb, queueName, fairshard.Options{})
		return err
	}); err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // stopped before it began
		}
		return err
	}
	defer q.Close()

	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout)
	fmt.Println(readyLine)
	return p.Worker.run(ctx, q, slog.New(slog.NewTextHandler(os.Stdout, nil)), func(e event) {
		mu.Lock()
		defer mu.Unlock()
		if err := out.Encode(e); err != nil {
			panic(err)
		}
	})
}}

const readyLine = "ready"
