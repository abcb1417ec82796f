package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

func init() {
	register("cli/enqueue", `'fairshard enqueue --file', from the process's start to its end, on a million lines of 60 tenants
		with 100-byte JSON payloads, beside the library's batch enqueue from four goroutines. Peak resident memory is
		sampled for that file and for one a quarter as long.`, commandEnqueue)
	register("cli/work", `'fairshard work --until-idle -- cat' with 32 workers, from the process's start to its end, beside
		starting the same program from 32 goroutines with no queue.`, commandWork)
}

// command is the fairshard program, built from this checkout.
type command struct {
	t   *trial
	dir string
}

func buildCommand(t *trial) command {
	dir, err := os.MkdirTemp("", "fairshard-bench-")
	t.check(err)
	t.cleanup(func() { os.RemoveAll(dir) })
	build := exec.CommandContext(t.ctx, "go", "build", "-o", dir, "github.com/fairshard/fairshard/cmd/fairshard")
	if output, err := build.CombinedOutput(); err != nil {
		t.check(fmt.Errorf("build the command, which needs integration/ as the working directory: %w: %s", err, output))
	}
	return command{t, dir}
}

// run returns the command's cost for some jobs, and the most memory that it was seen to hold.
func (c command) run(jobs int, args ...string) (_ cost, peak uint64) {
	t := c.t
	cmd := exec.CommandContext(t.ctx, filepath.Join(c.dir, "fairshard"), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "FAIRSHARD_REDIS=redis://" + t.servers.Addrs()[0]}
	m := t.startMeter()
	t.check(cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	// The peak that wait reports would include this process's memory at the fork.
	for child := (&process.Process{Pid: int32(cmd.Process.Pid)}); ; {
		select {
		case err := <-ended:
			t.check(err)
			spent := m.stop(jobs)
			spent.clientCPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			return spent, peak
		case <-time.After(20 * time.Millisecond):
			if memory, err := child.MemoryInfo(); err == nil {
				peak = max(peak, memory.RSS)
			}
		}
	}
}

func (c command) writeJobs(lines int) string {
	file, err := os.CreateTemp(c.dir, "jobs-")
	c.t.check(err)
	defer file.Close()
	out, tenants := bufio.NewWriter(file), c.t.names("org", usualTenants)
	for i := range lines {
		fmt.Fprintf(out, `{"tenant":%q,"payload":{"to":"%09d","text":"%x"}}`+"\n", tenants[i%len(tenants)], i, c.t.payload((payloadBytes-28)/2))
	}
	c.t.check(out.Flush())
	return file.Name()
}

func commandEnqueue(t *trial) {
	c, n := buildCommand(t), t.about(1_000_000)
	sizes := []int{n, n / 4}
	files := []string{c.writeJobs(sizes[0]), c.writeJobs(sizes[1])}
	var library []cost
	var costs [2][]cost
	var peaks [2][]uint64
	t.rounds(3, func(variant int) {
		o := newOurs(t)
		if variant == 2 {
			library = append(library, t.timeFill(o, n))
			return
		}
		spent, peak := c.run(sizes[variant], "enqueue", o.queue.Name(), "--file", files[variant])
		if stored := o.unfinished(); stored != int64(spent.jobs) {
			t.check(fmt.Errorf("%d jobs were stored from %d lines", stored, spent.jobs))
		}
		costs[variant], peaks[variant] = append(costs[variant], spent), append(peaks[variant], peak)
	})
	t.noteCost("library", typical(library))
	t.noteCost("enqueue --file", typical(costs[0]))
	t.expect("enqueue --file over the library", speedup(costs[0], library), "×", atLeast(0.5))
	long, short := float64(slices.Max(peaks[0])), float64(slices.Max(peaks[1]))
	t.note("peak memory", long/(1<<20), "MiB")
	t.expect("peak memory over that for a quarter of the lines", long/short, "×", atMost(1.25))
}

func commandWork(t *trial) {
	const workers = 32
	c, n := buildCommand(t), t.about(3000)
	var worked, bare []cost
	t.rounds(2, func(variant int) {
		if variant == 0 {
			m := t.startMeter()
			t.inChunks(n, 1, workers, func(int, int) error { return exec.CommandContext(t.ctx, "cat").Run() })
			bare = append(bare, m.stop(n))
			return
		}
		o := newOurs(t)
		o.fill(n)
		spent, _ := c.run(n, "work", o.queue.Name(), "--until-idle", "--concurrency", fmt.Sprint(workers), "--", "cat")
		if left := o.unfinished(); left > 0 {
			t.check(fmt.Errorf("%d jobs are left", left))
		}
		worked = append(worked, spent)
	})
	t.note("starting the program alone", typical(bare).rate(), "runs/s")
	t.noteCost("work", typical(worked))
	t.note("work over starting the program alone", speedup(worked, bare), "×")
}
