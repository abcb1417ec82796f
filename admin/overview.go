package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

// Load counts the jobs of a queue, a node or a shard.
type Load struct {
	// These are as in [fairshard.Stats]: Waiting includes jobs that are paused, throttled or behind a key.
	Waiting   int64 `json:"waiting"`
	Running   int64 `json:"running"`
	Scheduled int64 `json:"scheduled"`
	Dead      int64 `json:"dead"`
	// Runnable and Blocked are the waiting jobs that their tenants' limits let start about now, and those behind a key.
	Runnable int64 `json:"runnable"`
	Blocked  int64 `json:"blocked"`
	// Tenants counts those with jobs, a spread one once for each of its shards.
	Tenants int64 `json:"tenants"`
	// OldestRunnable is how long the oldest runnable job has waited. It is exact up to 256 runnable tenants on a
	// shard. Past that, each overview from one [Queue] looks at another 128, and follows the oldest that it has seen.
	OldestRunnable Seconds `json:"oldest_runnable"`

	// These count events since the queue was made: jobs stored, jobs acknowledged, attempts failed, jobs made dead
	// letters, and jobs taken back from an expired lease. For a rate, subtract shard by shard, as one may be missing.
	Enqueued  int64 `json:"enqueued"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Buried    int64 `json:"buried"`
	Recovered int64 `json:"recovered"`
}

func (l *Load) add(other Load) {
	l.Waiting += other.Waiting
	l.Running += other.Running
	l.Scheduled += other.Scheduled
	l.Dead += other.Dead
	l.Runnable += other.Runnable
	l.Blocked += other.Blocked
	l.Tenants += other.Tenants
	l.OldestRunnable = max(l.OldestRunnable, other.OldestRunnable)
	l.Enqueued += other.Enqueued
	l.Succeeded += other.Succeeded
	l.Failed += other.Failed
	l.Buried += other.Buried
	l.Recovered += other.Recovered
}

// ShardLoad is one shard: where it is, and what it holds.
type ShardLoad struct {
	Shard int    `json:"shard"`
	Slot  int    `json:"slot"`
	Node  string `json:"node"`
	// Keys is how the shard's keys start.
	Keys string `json:"keys"`
	Load
	// Error is why the shard did not answer. Its Load is then zero.
	Error string `json:"error,omitempty"`

	gauge       shard.Gauge
	pausedUntil time.Time
}

// NodeLoad is a primary, and the sum of the queue's shards on it.
type NodeLoad struct {
	Addr     string   `json:"addr"`
	Replicas []string `json:"replicas"`
	Shards   []int    `json:"shards"`
	Load
}

// Consumer is a live consumer group: its ID, Host and PID, its Concurrency, how many workers are Busy, and when it
// Started. One that dies stays listed for a few seconds.
type Consumer = shard.Consumer

// Overview is a queue's load, and how it is spread.
type Overview struct {
	Queue string `json:"queue"`
	// Time is by Redis's clock.
	Time time.Time `json:"time"`
	Load
	Pause fairshard.Pause `json:"pause"`
	// DeadMaxAge is 0 if dead letters are kept.
	DeadMaxAge Seconds     `json:"dead_max_age"`
	Shards     []ShardLoad `json:"shards"`
	Nodes      []NodeLoad  `json:"nodes"`
	Consumers  []Consumer  `json:"consumers"`
	// Workers and Busy are sums over Consumers.
	Workers int `json:"workers"`
	Busy    int `json:"busy"`
	// Missing has the shards that did not answer, which the sums leave out.
	Missing []int `json:"missing,omitempty"`
	// ConsumersUnknown says that the list of consumers could not be read.
	ConsumersUnknown bool `json:"consumers_unknown,omitempty"`
}

// Overview reads the queue's load. Its cost does not grow with the backlog or the number of tenants.
func (q *Queue) Overview(ctx context.Context) (Overview, error) {
	ctx, cancel := context.WithTimeout(ctx, q.shardTimeout)
	defer cancel()
	o := Overview{Queue: q.Name(), Shards: make([]ShardLoad, q.Shards()), Nodes: []NodeLoad{}}
	var topology cluster.Topology
	var beside sync.WaitGroup
	beside.Go(func() { topology, _ = q.store.Client().Topology(ctx) }) // Without it, shards have no node.
	beside.Go(func() {
		var err error
		o.Consumers, err = q.Consumers(ctx)
		o.ConsumersUnknown = err != nil
	})
	window := int(q.window.Add(1))
	errs, err := q.poll(ctx, q.store.Shards(), func(sh *shard.Shard) error {
		return q.readShard(ctx, sh, window, &o.Shards[sh.Index()])
	})
	beside.Wait()
	if err != nil {
		return Overview{}, failed(fmt.Sprintf("overview of %q", q.Name()), err)
	}

	o.Time, o.Missing = q.store.Now(), missing(errs)
	for index, sh := range q.store.Shards() {
		s, keys := &o.Shards[index], sh.Keys()
		s.Shard, s.Slot, s.Keys = index, cluster.Slot(keys.Ready), keys.Prefix
		if len(topology.Primaries) > 0 {
			s.Node = topology.NodeFor(keys.Ready).Addr
		}
		if errs[index] != nil {
			s.Error = errs[index].Error()
		}
		o.add(s.Load)
		o.DeadMaxAge = max(o.DeadMaxAge, seconds(s.gauge.DeadMaxAge))
		if !s.pausedUntil.IsZero() {
			o.Pause = pauseEnding(s.pausedUntil)
		}
	}
	for _, primary := range topology.Primaries {
		o.Nodes = append(o.Nodes, nodeLoad(primary, o.Shards))
	}
	for _, c := range o.Consumers {
		o.Workers, o.Busy = o.Workers+c.Concurrency, o.Busy+c.Busy
	}
	return o, nil
}

func (q *Queue) readShard(ctx context.Context, sh *shard.Shard, window int, into *ShardLoad) error {
	s, err := sh.Stats(ctx)
	if err != nil {
		return err
	}
	oldest := &q.oldest[sh.Index()]
	gauge, err := sh.Gauge(ctx, window, *cmp.Or(oldest.Load(), new("")))
	if err != nil {
		return err
	}
	oldest.Store(&gauge.OldestTenant)
	*into = ShardLoad{gauge: gauge, pausedUntil: s.PausedUntil, Load: Load{
		Waiting: s.Waiting, Running: s.Running, Scheduled: s.Scheduled, Dead: s.Dead,
		Runnable: min(s.Runnable+gauge.Unparked, s.Waiting-s.Blocked), Blocked: s.Blocked, Tenants: s.Tenants,
		OldestRunnable: seconds(gauge.OldestRunnable),
		Enqueued:       s.Enqueued, Succeeded: s.Succeeded, Failed: s.Failed, Buried: s.Buried, Recovered: s.Recovered,
	}}
	return nil
}

func pauseEnding(end time.Time) fairshard.Pause {
	if end.UnixMicro() >= shard.MaxMark {
		return fairshard.Pause{Paused: true}
	}
	return fairshard.Pause{Paused: true, Until: end}
}

func nodeLoad(primary cluster.Node, shards []ShardLoad) NodeLoad {
	node := NodeLoad{Addr: primary.Addr, Replicas: append([]string{}, primary.Replicas...), Shards: []int{}}
	for i := range shards {
		if shards[i].Node == node.Addr {
			node.Shards = append(node.Shards, i)
			node.add(shards[i].Load)
		}
	}
	return node
}

// Consumers returns the queue's live consumer groups, oldest first.
func (q *Queue) Consumers(ctx context.Context) ([]Consumer, error) {
	consumers, err := within(ctx, q.shardTimeout, q.store.Consumers)
	slices.SortFunc(consumers, func(a, b Consumer) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return consumers, failed(fmt.Sprintf("consumers of %q", q.Name()), err)
}
