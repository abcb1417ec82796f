package main

import (
	"fmt"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

func init() {
	register("replicas/confirmation", `Three primaries have a replica each, all on this machine. Batch enqueues, single
		enqueues from 256 goroutines, and one caller's latency are measured with the default confirmation and with
		ConfirmNothing. Redis CPU includes the replicas'. Medians of interleaved rounds.`, confirmation)
}

// flushReplicas empties the cluster and waits for its replicas, to keep one measurement's replication out of the next.
func (t *trial) flushReplicas() {
	primaries, err := t.servers.Primaries(t.ctx)
	t.check(err)
	for _, node := range primaries {
		pipe := node.Client.Pipeline()
		pipe.FlushAll(t.ctx)
		pipe.Do(t.ctx, "WAIT", 1, 2000)
		_, err := pipe.Exec(t.ctx)
		t.check(err)
	}
}

func confirmation(t *trial) {
	t.startCluster(harness.Options{Replicas: 1})
	modes := [...]fairshard.Confirmation{fairshard.ConfirmReplicas, fairshard.ConfirmNothing}
	var (
		batches   [len(modes)]race
		singles   [len(modes)][]cost
		latencies [len(modes)][]time.Duration
	)
	fresh := func(mode int) *ours {
		t.flushReplicas()
		return newOurs(t).reopened(fairshard.Options{Confirmation: modes[mode]})
	}
	t.rounds(len(modes), func(i int) {
		batches[i].run(t, fresh(i), t.about(300_000))
		singles[i] = append(singles[i], t.timeSingles(fresh(i), t.about(60_000)))
		o := fresh(i)
		for j := range 500 {
			start := time.Now()
			receipt, err := o.queue.Enqueue(t.ctx, o.job(j))
			latencies[i] = append(latencies[i], time.Since(start))
			t.check(err)
			if receipt.Unreplicated != (modes[i] == fairshard.ConfirmNothing) {
				t.check(fmt.Errorf("a receipt has Unreplicated %t under Confirmation %d", receipt.Unreplicated, modes[i]))
			}
		}
	})
	for i, name := range [...]string{"confirmed", "unconfirmed"} {
		t.noteCost("batch enqueue, "+name, typical(batches[i].fill))
		t.noteCost("single enqueue, "+name, typical(singles[i]))
		t.note("one caller's p50, "+name, millis(percentile(latencies[i], 50)), "ms")
		t.note("one caller's p99, "+name, millis(percentile(latencies[i], 99)), "ms")
	}
	t.noteCost("drain with replicas", typical(batches[0].drain))
	t.note("batch enqueue, confirmed over unconfirmed", speedup(batches[0].fill, batches[1].fill), "×")
	t.note("single enqueue, confirmed over unconfirmed", speedup(singles[0], singles[1]), "×")
}
