package admin

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// Imbalance matters only from this many jobs on one shard, held or enqueued between the samples.
	heavyBacklog = 100_000
	heavyTraffic = 10_000
	// maxBells is more than the wake-ups that can lie in a processing list between a BLMOVE and the next script.
	maxBells = 64
)

func (e *examination) checkQueue(before, o *Overview) {
	e.looked("balance", "processing")
	if len(o.Missing) > 0 {
		e.find("reachable", Problem, o.Queue, fmt.Sprintf("Shards %v do not answer: %s.", o.Missing, o.Shards[o.Missing[0]].Error),
			"Mend their node or slot, or the key that the error names. The other shards carry on.")
	}
	if !o.ConsumersUnknown {
		e.looked("consumers")
		if len(before.Consumers)+len(o.Consumers) == 0 && o.Runnable > 0 {
			e.find("consumers", Problem, o.Queue, fmt.Sprintf("No consumer is alive, and %d jobs could run; the oldest has waited %v.", o.Runnable, o.OldestRunnable),
				"Start one, or check that consumers use this queue's name and prefix.")
		}
	}
	e.checkPlacement(o)
	e.checkHotShard(before, o)
	e.checkProcessing(before, o)
}

func (e *examination) checkPlacement(o *Overview) {
	if len(o.Nodes) < 2 {
		return
	}
	most := slices.MaxFunc(o.Nodes, func(a, b NodeLoad) int { return len(a.Shards) - len(b.Shards) })
	least := slices.MinFunc(o.Nodes, func(a, b NodeLoad) int { return len(a.Shards) - len(b.Shards) })
	fair := (len(o.Shards) + len(o.Nodes) - 1) / len(o.Nodes)
	if 2*len(most.Shards) > 3*fair {
		e.find("balance", Warning, o.Queue,
			fmt.Sprintf("Of its %d shards, %s has %d and %s has %d.", len(o.Shards), most.Addr, len(most.Shards), least.Addr, len(least.Shards)),
			fmt.Sprintf("Migrate the slots of some shards to the lighter primary, such as slot %d. A new queue that leaves Shards at 0 is spread evenly.", o.Shards[most.Shards[0]].Slot))
	}
}

func (e *examination) checkHotShard(before, o *Overview) {
	measures := []struct {
		what  string
		heavy int64
		of    func(s ShardLoad) int64
	}{
		{"waiting jobs", heavyBacklog, func(s ShardLoad) int64 { return s.Waiting }},
		{"jobs just enqueued", heavyTraffic, func(s ShardLoad) int64 {
			if old := before.Shards[s.Shard]; old.Error == "" {
				return max(0, s.Enqueued-old.Enqueued)
			}
			return 0
		}},
	}
	for _, m := range measures {
		hottest, sum := slices.MaxFunc(o.Shards, func(a, b ShardLoad) int { return cmp.Compare(m.of(a), m.of(b)) }), int64(0)
		for _, s := range o.Shards {
			sum += m.of(s)
		}
		// That is over four times the mean of the others.
		if n, others := m.of(hottest), int64(len(o.Shards)-1); n >= m.heavy && n*others > 4*(sum-n) {
			e.find("balance", Warning, o.Queue, fmt.Sprintf("Shard %d has %d of its %d %s.", hottest.Shard, n, sum, m.what),
				"Find the tenant among the top ones by backlog. Give it Spread if its order does not matter, or else a MaxBacklog.")
		}
	}
}

func (e *examination) checkProcessing(before, o *Overview) {
	var strays, abandoned, claims, earlier int64
	for i, s := range o.Shards {
		old := before.Shards[i].gauge
		if n := s.gauge.Processing - s.gauge.Leases; n > maxBells && old.Processing-old.Leases > maxBells {
			strays += n
		}
		abandoned, claims, earlier = abandoned+min(old.Abandoned, s.gauge.Abandoned), claims+s.gauge.Leases, earlier+old.Leases
	}
	if strays > 0 {
		e.find("processing", Problem, o.Queue, fmt.Sprintf("Its processing lists hold %d entries that have no lease.", strays),
			"Another program is moving jobs there. Stop it and run a consumer, which takes the entries in as jobs.")
	}
	if abandoned > 0 {
		e.find("processing", Problem, o.Queue, fmt.Sprintf("%d claims have been expired for over a minute, and nobody has recovered their jobs.", abandoned),
			"Start a consumer, or read the logs of those that run: any that reaches the shards recovers them.")
	}
	// A worker holds a few claims at most: the one that it runs, and those fetched ahead or not yet acknowledged.
	if !o.ConsumersUnknown && claims > earlier && earlier > int64(16*max(o.Workers, before.Workers))+maxBells {
		e.find("processing", Warning, o.Queue, fmt.Sprintf("Its claims grew from %d to %d, far more than its %d live workers can hold.", earlier, claims, o.Workers),
			"Consumers are dying with jobs in hand, or cannot acknowledge them. Read their logs.")
	}
}
