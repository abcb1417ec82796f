package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

// cost is what some jobs took.
type cost struct {
	jobs                         int
	elapsed, redisCPU, clientCPU time.Duration
	// scripts and blocks count script calls and BLMOVE calls.
	scripts, blocks int
}

func (c cost) rate() float64 { return float64(c.jobs) / c.elapsed.Seconds() }

func (c cost) each(total float64) float64 { return total / float64(c.jobs) }

// then is the cost of putting each job through c and then through next.
func (c cost) then(next cost) cost {
	scale := float64(c.jobs) / float64(next.jobs)
	c.elapsed += time.Duration(scale * float64(next.elapsed))
	c.redisCPU += time.Duration(scale * float64(next.redisCPU))
	c.clientCPU += time.Duration(scale * float64(next.clientCPU))
	c.scripts += int(scale * float64(next.scripts))
	c.blocks += int(scale * float64(next.blocks))
	return c
}

// meter measures from the moment that startMeter returns.
type meter struct {
	t      *trial
	start  time.Time
	before cost
}

func (t *trial) startMeter() meter {
	before := t.totals()
	return meter{t, time.Now(), before}
}

func (m meter) lap() time.Duration { return time.Since(m.start) }

func (m meter) stop(jobs int) cost {
	elapsed := m.lap()
	now := m.t.totals()
	return cost{
		jobs: jobs, elapsed: elapsed, redisCPU: now.redisCPU - m.before.redisCPU, clientCPU: now.clientCPU - m.before.clientCPU,
		scripts: now.scripts - m.before.scripts, blocks: now.blocks - m.before.blocks,
	}
}

func (t *trial) totals() (c cost) {
	var usage syscall.Rusage
	t.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	c.clientCPU = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	var err error
	c.redisCPU, err = t.servers.CPU(t.ctx)
	t.check(err)
	t.check(t.servers.Each(func(n *harness.Node) error {
		stats, err := n.Info(t.ctx, "commandstats")
		calls := func(command string) (n int) {
			_, _ = fmt.Sscanf(stats["cmdstat_"+command], "calls=%d", &n) // A command never called has no line.
			return n
		}
		c.scripts += calls("evalsha") + calls("eval")
		c.blocks += calls("blmove")
		return err
	}))
	return c
}

// noteCost reports a rate, and where the time went.
func (t *trial) noteCost(name string, c cost) {
	t.note(name, c.rate(), "jobs/s")
	t.note(name+": Redis CPU a job", c.each(micros(c.redisCPU)), "µs")
	t.note(name+": client CPU a job", c.each(micros(c.clientCPU)), "µs")
	t.note(name+": cores used by both", float64(c.redisCPU+c.clientCPU)/float64(c.elapsed), "")
	if c.scripts > 0 {
		t.note(name+": script calls a job", c.each(float64(c.scripts)), "")
	}
}

// memory returns the bytes that the servers have allocated.
func (t *trial) memory() float64 {
	bytes, err := t.servers.Memory(t.ctx)
	t.check(err)
	return float64(bytes)
}

// longestCommand returns the longest time for which one command held a node while do ran, or 0 if under 1 ms. It is
// wall time, so it includes any time for which the node had no core.
func (t *trial) longestCommand(do func()) time.Duration {
	t.check(t.servers.ResetSlowLog(t.ctx, time.Millisecond))
	do()
	slow, err := t.servers.SlowLog(t.ctx)
	t.check(err)
	if len(slow) == 0 {
		return 0
	}
	return slow[0].Duration
}

// typical returns the round with the median rate.
func typical(rounds []cost) cost {
	return slices.SortedFunc(slices.Values(rounds), func(a, b cost) int { return cmp.Compare(a.rate(), b.rate()) })[len(rounds)/2]
}

// speedup compares the median rates of two variants.
func speedup(of, over []cost) float64 { return typical(of).rate() / typical(over).rate() }

// percentile uses the nearest rank.
func percentile(samples []time.Duration, p float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p*float64(len(samples))/100))-1]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }
func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }
