package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
)

// processCount is how many consumer processes the limits are measured across.
const processCount = 4

// processConfig describes a consumer process. It runs timed payloads and, unless Silent, prints an event at each
// start and end.
type processConfig struct {
	Addrs   []string
	Queues  []weightedQueue
	Workers int
	Lease   time.Duration
	// Silent makes the handler a no-op.
	Silent bool
}

type weightedQueue struct {
	Name   string
	Weight int
}

var consumerRole = harness.Role[processConfig]{Name: "consumer", Run: runConsumer}

func init() { roles = append(roles, consumerRole.Serve) }

func runConsumer(ctx context.Context, config processConfig) error {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: config.Addrs})
	defer rdb.Close()
	var group *consumer.Group
	for i, queue := range config.Queues {
		q, err := fairshard.Open(ctx, rdb, queue.Name, fairshard.Options{})
		if err != nil {
			return err
		}
		defer q.Close()
		handle := func(ctx context.Context, job *consumer.Job) error {
			if !config.Silent {
				fmt.Println(time.Now().UnixNano(), i, +1)
				pause(ctx, jobTime(job.Payload))
				fmt.Println(time.Now().UnixNano(), i, -1)
			}
			return nil
		}
		if group == nil {
			group, err = consumer.New(q, handle, consumer.Options{Concurrency: config.Workers, Lease: config.Lease, Weight: queue.Weight})
		} else {
			err = group.Add(q, handle, queue.Weight)
		}
		if err != nil {
			return err
		}
	}
	return group.Run(ctx)
}

// event is a change in the number of a queue's jobs that one process is running.
type event struct {
	at                     time.Time
	process, queue, change int
}

// processes are consumers in processes of their own.
type processes struct {
	t        *trial
	config   processConfig
	children []*harness.Child
	mu       sync.Mutex
	events   []event
}

func (t *trial) startProcesses(config processConfig) *processes {
	p := &processes{t: t, config: config}
	p.config.Addrs = t.servers.Addrs()
	for range processCount {
		p.add()
	}
	return p
}

func (p *processes) add() {
	process := len(p.children)
	child, err := consumerRole.Start(p.config, func(line string) {
		var nanos int64
		e := event{process: process}
		if _, err := fmt.Sscan(line, &nanos, &e.queue, &e.change); err != nil {
			p.t.fail(fmt.Errorf("a consumer printed %q: %w", line, err))
		}
		e.at = time.Unix(0, nanos)
		p.record(e)
	})
	p.t.check(err)
	p.t.cleanup(func() { _ = child.Kill() }) // It may have ended already.
	p.children = append(p.children, child)
}

func (p *processes) record(e event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, e)
}

// history returns the events so far, in order.
func (p *processes) history() []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(slices.Values(p.events), func(a, b event) int { return cmp.Or(a.at.Compare(b.at), a.change-b.change) })
}

// replaceBusy kills the process that last started a job, and starts another. It is for one queue.
func (p *processes) replaceBusy() {
	victim, running := 0, 0
	for _, e := range p.history() {
		if e.change > 0 {
			victim = e.process
		}
	}
	p.t.check(p.children[victim].Kill())
	for _, e := range p.history() {
		if e.process == victim {
			running += e.change
		}
	}
	p.record(event{at: time.Now(), process: victim, change: -running})
	p.add()
}

// window is a stretch of time.
type window struct{ from, to time.Time }

// watch lets d pass, and then a moment more for its events to arrive.
func (p *processes) watch(d time.Duration) window {
	from := time.Now()
	p.t.sleep(d + 100*time.Millisecond)
	return window{from, from.Add(d)}
}

// activity is what one queue's handlers did in a window.
type activity struct {
	started, peak int
	// workers is the mean number running.
	workers float64
}

func (p *processes) activity(queue int, w window) (a activity) {
	running, last := 0, w.from
	advance := func(to time.Time) {
		a.workers += float64(running) * float64(to.Sub(last)) / float64(w.to.Sub(w.from))
		a.peak, last = max(a.peak, running), to
	}
	for _, e := range p.history() {
		if e.queue != queue || e.at.After(w.to) {
			continue
		}
		if !e.at.Before(w.from) {
			advance(e.at)
			a.started += max(e.change, 0)
		}
		running += e.change
	}
	advance(w.to)
	return a
}
