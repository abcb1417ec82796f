package faults

import (
	"cmp"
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
	Batch    string        `json:",omitempty"`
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
	// Freeze has a handler stop its own process before it works.
	Freeze bool
	// Fail has handlers fail after their work.
	Fail bool
}

// run consumes until ctx ends.
func (w worker) run(ctx context.Context, q *fairshard.Queue, log *slog.Logger, report func(event)) error {
	handle := func(ctx context.Context, job *consumer.Job) error {
		e := event{ID: job.ID, Attempt: job.Attempt, At: time.Now()}
		if err := json.Unmarshal(job.Payload, &e.Task); err != nil {
			panic(fmt.Sprintf("job %s has the payload %q", job.ID, job.Payload))
		}
		e.Task.Padding = ""
		if tick, err := time.Parse(time.RFC3339, job.Headers[fairshard.HeaderTick]); err == nil {
			e.Task.N = int(tick.Unix()) // far above any number that the ledger issues
		}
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
	if w.Freeze {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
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
			return nil // stopped before it began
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

func (w worker) withDefaults() worker {
	w.Concurrency, w.Lease = cmp.Or(w.Concurrency, 8), cmp.Or(w.Lease, steadyLease)
	return w
}

// consume runs a consumer in this process until stop is called. Stop returns when Run has.
func (r *rig) consume(q *fairshard.Queue, w worker) (stop func()) {
	id := int(r.consumers.Add(1))
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		log := slog.New(slog.NewTextHandler(&r.log, nil)).With("consumer", id)
		if err := w.withDefaults().run(ctx, q, log, func(e event) { r.record(id, e) }); err != nil {
			r.Errorf("consumer %d: %v", id, err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// child is a consumer in a process of its own.
type child struct {
	*harness.Child

	id  int
	rig *rig
}

// spawn starts a consumer process, and waits until it has opened the queue.
func (r *rig) spawn(w worker) *child {
	r.Helper()
	c := &child{id: int(r.consumers.Add(1)), rig: r}
	opts := r.servers.ClientOptions()
	config := workerProcess{Worker: w.withDefaults(), Addrs: opts.Addrs, Cluster: opts.IsClusterMode, MasterName: opts.MasterName}
	ready := make(chan struct{})
	var err error
	c.Child, err = workerRole.Start(config, func(line string) {
		var e event
		switch {
		case line == readyLine:
			close(ready)
		case json.Unmarshal([]byte(line), &e) == nil:
			r.record(c.id, e)
		default:
			fmt.Fprintf(&r.log, "%s consumer=%d\n", line, c.id)
		}
	})
	r.must(err)
	r.Cleanup(func() { c.kill() })
	select {
	case <-ready:
	case <-c.Done():
		r.Fatalf("consumer %d did not start: %v", c.id, c.Wait())
	}
	return c
}

// kill sends SIGKILL, and returns when it was sent. The child must not have crashed by itself, as it does on a race.
func (c *child) kill() time.Time {
	at := time.Now()
	err := c.Kill()
	if exit := c.Wait(); err != nil || exit != nil && exit.Error() != "signal: killed" {
		c.rig.Errorf("consumer %d: %v", c.id, errors.Join(err, exit))
	}
	c.rig.died(c.id, at)
	return at
}
