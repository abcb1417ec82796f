package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
)

func init() {
	register("scale/tenants", `The no-op drain of core/throughput, with 500,000 jobs that belong to 60 tenants, to one
		and to none, and with ten jobs for each of 100,000. Medians of interleaved rounds.`, tenantCounts)
	const payloadMethod = `256 MiB of jobs are enqueued, then drained by 32 workers with a no-op handler. asynq has the faster
		of two setups. The longest script is by SLOWLOG, so it includes time without a core. Memory is the growth of
		the live heap at its peak, which must stay under half the backlog. Medians of interleaved rounds.`
	register("scale/payload-16KiB", payloadMethod, func(t *trial) { largePayloads(t, 16<<10) })
	register("scale/payload-1MiB", payloadMethod, func(t *trial) { largePayloads(t, 1<<20) })
	register("scale/backlog", `800,000 jobs are drained from a backlog of 1M and from one of 10M, which is on a second cluster.
		Medians of interleaved rounds. It needs 3 GB of memory.`, longBacklog)
	register("scale/primaries", `600,000 jobs for 10,000 tenants are enqueued and drained on 3, 6 and 12 primaries, with the
		default shard count. Flat means within 1.3 times the cost on 3. The capacity is a projection, not a measurement:
		the rate at which the busiest primary would fill a core of its own.`, primaryCounts)
}

func tenantCounts(t *trial) {
	variants := []struct {
		name    string
		tenants []string
		least   float64
	}{
		{"60 tenants", t.names("org", usualTenants), 0},
		{"100,000 tenants", t.names("org", 100_000), 0.5},
		{"one tenant", t.names("org", 1), 0.6},
		{"no tenant", []string{""}, 0.6},
	}
	races := make([]race, len(variants))
	t.rounds(len(variants), func(i int) {
		o := newOurs(t)
		o.tenants = variants[i].tenants
		races[i].run(t, o, t.about(max(500_000, 10*len(o.tenants))))
	})
	for i, v := range variants {
		t.noteCost("drain, "+v.name, typical(races[i].drain))
		t.note("batch enqueue, "+v.name, typical(races[i].fill).rate(), "jobs/s")
	}
	for i, v := range variants[1:] {
		t.expect(v.name+" over 60", speedup(races[i+1].drain, races[0].drain), "×", atLeast(v.least))
	}
}

// heapGrowth returns the most bytes by which the live heap grew while do ran.
func (t *trial) heapGrowth(do func()) float64 {
	live := func() float64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before := live()
	peak := before
	stop := t.background(1, func(ctx context.Context, _ int) error {
		for ; ctx.Err() == nil; pause(ctx, 5*time.Millisecond) {
			peak = max(peak, live())
		}
		return nil
	})
	do()
	stop()
	return peak - before
}

func largePayloads(t *trial, size int) {
	const backlogBytes, workers = 256 << 20, 32
	setups, n := []asynqSetup{{6, 6, false}, {24, 2, true}}, t.about(backlogBytes/size)
	var (
		mine    race
		theirs  = make([]race, len(setups))
		scripts []time.Duration
		heaps   []float64
	)
	t.rounds(1+len(setups), func(i int) {
		if i > 0 {
			theirs[i-1].run(t, newAsynq(t, setups[i-1], size), n)
			return
		}
		o := newOurs(t)
		o.payload, o.workers = t.payload(size), workers
		scripts = append(scripts, t.longestCommand(func() {
			fill := t.timeFill(o, n)
			heaps = append(heaps, t.heapGrowth(func() { mine.add(fill, t.timeDrain(o, n)) }))
		}))
	})
	t.noteCost("enqueue, fairshard", typical(mine.fill))
	t.noteCost("drain, fairshard", typical(mine.drain))
	var bestDrain, bestBoth float64
	for i, r := range theirs {
		t.note("enqueue, "+setups[i].String(), typical(r.fill).rate(), "jobs/s")
		t.note("drain, "+setups[i].String(), typical(r.drain).rate(), "jobs/s")
		bestDrain, bestBoth = max(bestDrain, typical(r.drain).rate()), max(bestBoth, typical(r.both).rate())
	}
	t.expect("drain over asynq's", typical(mine.drain).rate()/bestDrain, "×", atLeast(1))
	t.expect("enqueue plus drain over asynq's", typical(mine.both).rate()/bestBoth, "×", atLeast(1))
	t.note("longest script in any round", millis(percentile(scripts, 100)), "ms")
	t.expect("longest script", millis(percentile(scripts, 50)), "ms", atMost(25))
	t.expect("consumer's memory, in the worst round", slices.Max(heaps)/(1<<20), "MiB", atMost(backlogBytes>>20/2))
}

func longBacklog(t *trial) {
	const short, long, drained = 1_000_000, 10_000_000, 800_000
	shared := t.servers
	t.startCluster(harness.Options{})
	own, big := t.servers, newOurs(t)
	longBytes := t.bytesAJob(big, long)
	var shortBytes float64
	var shortRounds, longRounds []cost
	for range *roundsFlag {
		t.servers = shared
		t.scope(func() {
			small := big.reopened(fairshard.Options{})
			shortBytes = t.bytesAJob(small, short)
			shortRounds = append(shortRounds, t.timePartialDrain(small, drained))
		})
		t.servers = own
		big.fill(long - int(big.unfinished()))
		longRounds = append(longRounds, t.timePartialDrain(big, drained))
	}
	t.noteCost("drain at 1M", typical(shortRounds))
	t.noteCost("drain at 10M", typical(longRounds))
	t.note("memory a job at 1M", shortBytes, "bytes")
	t.note("memory a job at 10M", longBytes, "bytes")
	t.expect("rate at 10M over 1M", speedup(longRounds, shortRounds), "×", atLeast(0.8))
	t.expect("memory a job at 10M over 1M", longBytes/shortBytes, "×", atMost(1.1))
}

// cpuByNode returns the seconds of processor time that each node has used.
func (t *trial) cpuByNode() (seconds []float64) {
	for _, node := range t.servers.Nodes() {
		info, err := node.Info(t.ctx, "cpu")
		t.check(err)
		var user, system float64
		_, err = fmt.Sscan(info["used_cpu_user"]+" "+info["used_cpu_sys"], &user, &system)
		t.check(err)
		seconds = append(seconds, user+system)
	}
	return seconds
}

func primaryCounts(t *trial) {
	n, tenants := t.about(600_000), t.names("org", 10_000)
	var onThree float64
	for _, primaries := range []int{3, 6, 12} {
		t.scope(func() {
			t.startCluster(harness.Options{Primaries: primaries})
			o := newOurs(t)
			o.tenants = tenants
			before := t.cpuByNode()
			for range *roundsFlag {
				new(race).run(t, o, n)
			}
			var total, busiest float64
			for i, after := range t.cpuByNode() {
				total, busiest = total+after-before[i], max(busiest, after-before[i])
			}
			on, jobs := fmt.Sprintf("%d primaries", primaries), float64(n**roundsFlag)
			t.note("shards, "+on, float64(o.queue.Shards()), "")
			t.note("Redis CPU a job, "+on, 1e6*total/jobs, "µs")
			t.note("PROJECTED capacity with a core each, "+on, jobs/busiest, "jobs/s")
			t.expect("busiest primary over the mean, "+on, busiest*float64(primaries)/total, "×", atMost(1.3))
			if onThree == 0 {
				onThree = total
			} else {
				t.expect("Redis CPU a job over that on 3, "+on, total/onThree, "×", atMost(1.3))
			}
		})
	}
}
