package main

import (
	"context"
	"fmt"
	"hash/crc64"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/integration/harness"
)

// trialTimeout ends a case that is stuck.
const trialTimeout = 5 * time.Minute

// trial is one run of a case. Like a test, it ends at its first failed check, and then runs its cleanups. Only ctx,
// check and sleep are for goroutines other than the case's own.
type trial struct {
	ctx  context.Context
	fail context.CancelCauseFunc
	// rand depends only on the seed and the case's name.
	rand *rand.Rand
	// servers is an empty cluster of three primaries, unless the case has called startCluster.
	servers  *harness.Servers
	cleanups []func()
	figures  []figure
}

// sharedCluster spares most cases the seconds that a cluster takes to start.
type sharedCluster struct{ servers *harness.Servers }

func (s *sharedCluster) get(ctx context.Context) (_ *harness.Servers, err error) {
	if s.servers == nil {
		s.servers, err = harness.Start(ctx, harness.Options{})
	}
	return s.servers, err
}

func (s *sharedCluster) close() {
	if s.servers != nil {
		s.servers.Close()
		s.servers = nil
	}
}

func runTrial(ctx context.Context, c benchCase, shared *sharedCluster, seed uint64) outcome {
	ctx, cancel := context.WithTimeoutCause(ctx, trialTimeout, fmt.Errorf("not finished after %v", trialTimeout))
	defer cancel()
	t := &trial{rand: rand.New(rand.NewPCG(seed, crc64.Checksum([]byte(c.name), crc64.MakeTable(crc64.ISO))))}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	t.parallel(1, func(int) {
		var err error
		t.servers, err = shared.get(ctx)
		t.check(err)
		t.scope(func() { c.run(t) })
	})
	result := outcome{Name: c.name, Method: c.method, Figures: t.figures}
	if err := context.Cause(t.ctx); err != nil {
		result.Error = err.Error()
	}
	return result
}

// check ends the calling goroutine if err is not nil or the trial has already failed.
func (t *trial) check(err error) {
	if err != nil {
		t.fail(err)
	}
	if t.ctx.Err() != nil {
		runtime.Goexit()
	}
}

// cleanup has do called when the innermost scope ends, latest first.
func (t *trial) cleanup(do func()) { t.cleanups = append(t.cleanups, do) }

// scope calls do, runs the cleanups that it registered, and empties the cluster.
func (t *trial) scope(do func()) {
	servers, outer := t.servers, t.cleanups
	t.cleanups = nil
	runtime.GC()
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
		t.servers, t.cleanups = servers, outer
		t.check(servers.Flush(t.ctx))
	}()
	do()
}

// rounds runs the variants in turn, each in its own scope, once for each round. Within a round they draw the same
// random numbers, and so get the same names and shard count.
func (t *trial) rounds(variants int, run func(variant int)) {
	for range *roundsFlag {
		seed := t.rand.Uint64()
		for variant := range variants {
			t.rand = rand.New(rand.NewPCG(seed, 0))
			t.scope(func() { run(variant) })
		}
	}
}

// startCluster gives the rest of the scope servers of its own.
func (t *trial) startCluster(options harness.Options) {
	servers, err := harness.Start(t.ctx, options)
	t.check(err)
	t.servers = servers
	t.cleanup(func() { servers.Close() })
}

// client connects with go-redis's defaults, as changed by adjust.
func (t *trial) client(adjust ...func(*redis.UniversalOptions)) redis.UniversalClient {
	options := t.servers.ClientOptions()
	for _, change := range adjust {
		change(options)
	}
	rdb := redis.NewUniversalClient(options)
	t.cleanup(func() { rdb.Close() })
	return rdb
}

// clientThrough connects through a proxy, which it closes with the scope.
func (t *trial) clientThrough(proxy *harness.Proxy) redis.UniversalClient {
	t.cleanup(proxy.Close)
	return t.client(func(o *redis.UniversalOptions) { o.Dialer = proxy.Dial })
}

// parallel calls do from n goroutines, and waits for them.
func (t *trial) parallel(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

func (t *trial) sleep(d time.Duration) {
	pause(t.ctx, d)
	t.check(nil)
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// await polls until done, every millisecond or so.
func (t *trial) await(what string, done func() bool) {
	for start := time.Now(); !done(); t.sleep(time.Millisecond) {
		if time.Since(start) > harness.Patience {
			t.check(fmt.Errorf("waited %v for %s", harness.Patience, what))
		}
	}
}

// expect reports a figure that has a target.
func (t *trial) expect(name string, value float64, unit string, goal target) {
	t.record(figure{name, value, unit, &goal})
}

// note reports a figure that has none.
func (t *trial) note(name string, value float64, unit string) {
	t.record(figure{name, value, unit, nil})
}

func (t *trial) record(f figure) {
	t.check(nil)
	if math.IsNaN(f.Value) || math.IsInf(f.Value, 0) {
		t.check(fmt.Errorf("%s is %v: nothing was measured", f.Name, f.Value))
	}
	t.figures = append(t.figures, f)
	fmt.Println(" ", f)
}

// name returns a new name that starts with prefix.
func (t *trial) name(prefix string) string { return fmt.Sprintf("%s-%06x", prefix, t.rand.IntN(1<<24)) }

// names returns n different names.
func (t *trial) names(prefix string, n int) []string {
	names, stem := make([]string, n), fmt.Sprintf("%s-%03x", prefix, t.rand.IntN(1<<12))
	for i := range names {
		names[i] = fmt.Sprint(stem, i)
	}
	return names
}

// about returns a size from n to a tenth more.
func (t *trial) about(n int) int { return n + t.rand.IntN(n/10+1) }

// between returns a time from low to high.
func (t *trial) between(low, high time.Duration) time.Duration {
	return low + time.Duration(t.rand.Int64N(int64(high-low)+1))
}
