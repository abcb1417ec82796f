package controls

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

type workerConfig struct {
	Addrs []string
	Queue string
}

// worker is a consumer process that prints when each job starts and ends.
var worker = harness.Role[workerConfig]{Name: "worker", Run: func(ctx context.Context, config workerConfig) error {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: config.Addrs})
	defer rdb.Close()
	q, err := fairshard.Open(ctx, rdb, config.Queue, fairshard.Options{})
	if err != nil {
		return err
	}
	defer q.Close()
	group, err := consumer.New(q, func(context.Context, *consumer.Job) error {
		fmt.Println(time.Now().UnixNano(), 1)
		time.Sleep(20 * time.Millisecond)
		fmt.Println(time.Now().UnixNano(), -1)
		return nil
	}, consumer.Options{Concurrency: 4, Lease: 2 * time.Second})
	if err != nil {
		return err
	}
	return group.Run(ctx)
}}

type event struct {
	at     int64
	change int
}

// fleet is worker processes, and the record of their jobs.
type fleet struct {
	q        queue
	children []*harness.Child

	mu     sync.Mutex
	events []event
	busy   map[int]int
}

func (f *fleet) start() {
	index := len(f.children)
	child, err := worker.Start(workerConfig{servers.Addrs(), f.q.Name()}, func(line string) {
		var e event
		if _, err := fmt.Sscan(line, &e.at, &e.change); err != nil {
			f.q.t.Errorf("a worker printed %q", line)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events = append(f.events, e)
		f.busy[index] += e.change
	})
	f.q.must(err)
	f.q.t.Cleanup(func() { _ = child.Kill() })
	f.children = append(f.children, child)
}

// killBusy kills a process that is in the middle of a job.
func (f *fleet) killBusy() {
	victim := -1
	harness.Eventually(f.q.t, harness.Patience, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		for index, jobs := range f.busy {
			if jobs > 0 {
				victim = index
				return nil
			}
		}
		return fmt.Errorf("none of %d processes has a job", len(f.children))
	})
	f.q.must(f.children[victim].Kill())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, event{time.Now().UnixNano(), -f.busy[victim]})
	delete(f.busy, victim)
}

// peak returns the most jobs that ran at once after the given time.
func (f *fleet) peak(after time.Time) (peak int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	slices.SortStableFunc(f.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	running := 0
	for _, e := range f.events {
		if running += e.change; e.at > after.UnixNano() {
			peak = max(peak, running)
		}
	}
	return peak
}

func (f *fleet) awaitPeak(after time.Time, want int) {
	harness.Eventually(f.q.t, harness.Patience, func() error {
		if got := f.peak(after); got < want {
			return fmt.Errorf("at most %d jobs have run at once, not %d", got, want)
		}
		return nil
	})
}

func TestCapIsReachedAndNeverPassedThroughKills(t *testing.T) {
	for name, policy := range map[string]tenant.Policy{"home": {MaxConcurrency: 3}, "spread": {MaxConcurrency: 6, Spread: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fleet{q: newQueue(t), busy: map[int]int{}}
			f.q.set("acme", policy)
			f.q.fill("acme", 40_000)
			for range 4 {
				f.start()
			}
			f.awaitPeak(time.Time{}, policy.MaxConcurrency)
			for range 2 {
				f.killBusy()
				f.start()
				// The cap can be reached again only if the dead process's permits come back.
				f.awaitPeak(time.Now(), policy.MaxConcurrency)
			}
			if peak := f.peak(time.Time{}); peak != policy.MaxConcurrency {
				t.Errorf("%d jobs ran at once under a cap of %d", peak, policy.MaxConcurrency)
			}
		})
	}
}
