package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/tenant"
)

func (r *rig) flushScripts() {
	if err := r.servers.Each(func(n *harness.Node) error { return n.Client.ScriptFlush(r.ctx).Err() }); err != nil {
		r.Error(err)
	}
}

func (r *rig) configure(setting, value string) {
	r.Helper()
	r.must(r.servers.Each(func(n *harness.Node) error { return n.Client.ConfigSet(r.ctx, setting, value).Err() }))
}

func TestScriptFlushIsUnnoticed(t *testing.T) {
	r := newRig(t, harness.Options{Replicas: 1})
	r.consume(r.q, worker{})
	stopFlushing := r.repeat(30*time.Millisecond, func(int) { r.flushScripts() })
	stop := r.flow(r.q)
	r.awaitRuns(500, "runs", func(run) bool { return true })
	stop()
	stopFlushing()
	r.expectUnnoticed()
	if log := r.log.String(); log != "" {
		t.Errorf("the consumer complained:\n%s", log)
	}
}

func TestFullRedisRefusesEnqueuesAndIsDrained(t *testing.T) {
	r := newRig(t, harness.Options{})
	for _, tenant := range r.tenants {
		r.enqueueMany(20, task{Tenant: tenant, Failures: 1})
	}
	// No amount of draining brings the servers under this limit, so every step has to work above it.
	r.configure("maxmemory", "1")

	n, job := r.job(task{Tenant: r.tenants[0]})
	if _, err := r.send(r.q, n, job); !errors.Is(err, fairshard.ErrRedisFull) || outcomeUnknown(err) {
		t.Errorf("enqueue: got %v, want a refusal with ErrRedisFull", err)
	}
	r.spawn(worker{}) // a process that starts now can open the queue
	r.expectRepeats(r.expectNoneLost(), 0)

	r.configure("maxmemory", "0")
	r.enqueue(task{Tenant: r.tenants[0]})
	r.expectNoneLost()
}

func TestRedisFillsUpUnderLoad(t *testing.T) {
	r := newRig(t, harness.Options{Topology: harness.Single, Config: []string{"maxmemory 8mb"}})
	r.consume(r.q, worker{})
	r.must(r.q.Pause(r.ctx, time.Now().Add(time.Hour)))
	padding := strings.Repeat("x", 32<<10)
	for i := 0; ; i++ {
		n, job := r.job(task{Tenant: r.tenants[i%shards], Padding: padding})
		if _, err := r.send(r.q, n, job); errors.Is(err, fairshard.ErrRedisFull) {
			break
		} else if err != nil || i > 1000 {
			t.Fatalf("job %d: got %v, want ErrRedisFull in the end", i, err)
		}
	}
	r.must(r.q.Resume(r.ctx))
	r.expectRepeats(r.expectNoneLost(), 0)
	r.enqueue(task{Tenant: r.tenants[0], Padding: padding})
	r.expectNoneLost()
}

func TestServerThatMayEvictIsRefused(t *testing.T) {
	r := newRig(t, harness.Options{})
	r.must(r.primaryOf(0).Client.Do(r.ctx, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Err())
	_, err := fairshard.Open(r.ctx, r.rdb, queueName, fairshard.Options{})
	if !errors.Is(err, fairshard.ErrEviction) || !strings.Contains(err.Error(), "noeviction") {
		t.Errorf("got %v, want ErrEviction with the remedy", err)
	}
}

func TestWrongTypeIsReportedWithItsKeyWhileOtherShardsCarryOn(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ready", "processing"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.Options{})
			r.enqueue(task{Tenant: r.tenants[0]})
			key := shardKey(0, name)
			r.must(r.rdb.Set(r.ctx, key, "not a list", 0).Err())
			r.consume(r.q, worker{})

			n, job := r.job(task{Tenant: r.tenants[0]})
			if _, err := r.send(r.q, n, job); !errors.Is(err, fairshard.ErrWrongType) || !strings.Contains(err.Error(), key) {
				t.Errorf("enqueue: got %v, want ErrWrongType with the key", err)
			}
			r.eventually(func() error {
				if !strings.Contains(r.log.String(), key) {
					return fmt.Errorf("the consumer has not reported %s", key)
				}
				return nil
			})
			now := time.Now()
			for _, tenant := range r.tenants[1:] {
				r.enqueue(task{Tenant: tenant})
				r.awaitWork(tenant, now)
			}

			r.must(r.rdb.Del(r.ctx, key).Err())
			r.expectRepeats(r.expectNoneLost(), 0)
		})
	}
}

func TestClocksFiveMinutesApart(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{5 * time.Minute, -5 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			r := newRig(t, harness.Options{ClockSkew: skew})
			if now, err := r.rdb.Time(r.ctx).Result(); err != nil || time.Until(now).Round(time.Minute) != skew {
				t.Fatalf("the server's clock says %v, %v", now, err)
			}
			const lease, delay = shortLease, 2 * time.Second

			// A lease ends when its owner has died, and not before.
			r.enqueue(task{Tenant: r.tenants[0]})
			victim := r.spawn(worker{Lease: lease, Hang: true, Concurrency: 1})
			victim.awaitBusy(1)
			r.consume(r.q, worker{Lease: lease})
			time.Sleep(2 * lease)
			if runs := r.runsOf(1); len(runs) != 1 || runs[0].outcome != running {
				t.Errorf("a live consumer lost its lease: %+v", runs)
			}
			victim.kill()
			r.expectNoneLost() // which gives up long before the skew has passed

			n, job := r.job(task{Tenant: r.tenants[1]})
			job.Delay = delay
			sent := time.Now()
			_, err := r.send(r.q, n, job)
			r.must(err)
			if waited := r.awaitWork(r.tenants[1], sent); waited < delay {
				t.Errorf("a delay of %v took %v", delay, waited)
			}
			r.expectNoneLost()
		})
	}
}

func TestSharesStayRightWhileTheVirtualClockIsRebased(t *testing.T) {
	r := newRig(t, harness.Options{})
	// A clock counts microseconds of work for each unit of weight, and steps back when it reaches an era. Each of
	// these shards gets there at another point of the test.
	const era = 1 << 50
	for shard, left := range []time.Duration{time.Second, 2 * time.Second} {
		r.must(r.rdb.HSet(r.ctx, shardKey(shard, "meta"), "clock", era-left.Microseconds()).Err())
	}
	weights := map[string]int{r.tenants[0]: 1, r.tenantOn(0, "heavy"): 3, r.tenants[1]: 2}
	for name, weight := range weights {
		r.must(r.q.SetPolicy(r.ctx, name, tenant.Policy{Weight: weight}))
		r.enqueueMany(300*weight, task{Tenant: name, Work: 20 * time.Millisecond})
	}
	stop := r.consume(r.q, worker{Concurrency: 6})
	runs := r.awaitRuns(1200, "finished jobs", func(run run) bool { return run.outcome == succeeded })
	stop()

	for shard := range 2 {
		if clock, err := r.rdb.HGet(r.ctx, shardKey(shard, "meta"), "clock").Int64(); err != nil || clock > era/2 {
			t.Fatalf("shard %d was not rebased: its clock is %d, %v", shard, clock, err)
		}
	}
	// Shares are checked in stretches, since an error at the step could be repaid later.
	const stretch = 300
	for from := 0; from+stretch <= len(runs); from += stretch {
		var total time.Duration
		used := map[string]time.Duration{}
		for _, run := range runs[from : from+stretch] {
			used[run.task.Tenant] += run.end.Sub(run.start)
			total += run.end.Sub(run.start)
		}
		for name, weight := range weights {
			if share, want := float64(used[name])/float64(total), float64(weight)/6; share < want-0.06 || share > want+0.06 {
				t.Errorf("from job %d, the tenant of weight %d had %.2f of the time, want %.2f", from, weight, share, want)
			}
		}
	}
}
