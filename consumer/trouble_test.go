package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// crash claims a job as a consumer that is never heard of again.
func (r *rig) crash() {
	r.t.Helper()
	request := &shard.Request{Lease: 50 * time.Millisecond, Room: shard.Worker, Horizon: time.Millisecond, Grant: tenant.Grant{Reach: tenant.Unbounded}}
	for ; ; time.Sleep(10 * time.Millisecond) {
		response, err := r.q.Store().Shards()[0].NewClaimer(shard.NewConsumerID()).Exchange(r.t.Context(), request)
		if err != nil {
			r.t.Fatal(err)
		}
		if len(response.Runs) > 0 {
			return
		}
	}
}

// blackHole is a connection that swallows everything from the first write that swallow picks.
type blackHole struct {
	net.Conn
	swallow func([]byte) bool
	dead    atomic.Bool
}

func (c *blackHole) Write(p []byte) (int, error) {
	if c.dead.Load() || c.swallow(p) {
		c.dead.Store(true)
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func newLossyRig(t *testing.T, swallow func([]byte) bool) *rig {
	t.Helper()
	return rigOn(t, 1, &redis.Options{Addr: miniredis.RunT(t).Addr(), Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &blackHole{Conn: conn, swallow: swallow}, err
	}})
}

func succeed(context.Context, *consumer.Job) error { return nil }

func TestSuspectPastItsDeadlineBecomesADeadLetter(t *testing.T) {
	r := newRig(t, 1)
	r.enqueue(fairshard.Job{Tenant: "acme", Deadline: time.Now().Add(time.Millisecond)})
	r.crash()
	r.crash()
	r.start(succeed, consumer.Options{Lease: time.Second})
	r.wantStats(fairshard.Stats{Dead: 1})
}

func TestShortRunRecoversACrashedConsumersJobs(t *testing.T) {
	r := newRig(t, 1)
	r.enqueue(fairshard.Job{Tenant: "acme", Key: "k"}, fairshard.Job{Tenant: "acme", Key: "k"})
	r.crash()
	time.Sleep(60 * time.Millisecond) // Its lease.
	r.drain(succeed, consumer.Options{Lease: time.Second})
	r.wantStats(fairshard.Stats{})
}

func TestSilentConnectionDoesNotCostALease(t *testing.T) {
	t.Parallel()
	var armed atomic.Bool
	r := newLossyRig(t, func(p []byte) bool { return bytes.Contains(p, []byte(" acme")) && armed.CompareAndSwap(true, false) })
	r.enqueue(fairshard.Job{Tenant: "acme"})
	ended := make(chan error, 2)
	r.start(func(ctx context.Context, _ *consumer.Job) error {
		armed.Store(true)
		select {
		case <-ctx.Done():
		case <-time.After(7 * time.Second):
		}
		ended <- context.Cause(ctx)
		return nil
	}, consumer.Options{Lease: 6 * time.Second})
	if err := receive(t, ended); err != nil || armed.Load() {
		t.Errorf("the handler ended with %v; a renewal was swallowed: %t", err, !armed.Load())
	}
}

func TestSilentQueueHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	var silent atomic.Bool
	swallowed, started := make(chan bool, 100), make(chan bool)
	stuck, healthy := newLossyRig(t, func(p []byte) bool {
		if !silent.Load() || !bytes.Contains(p, []byte(":0}:meta")) {
			return false
		}
		swallowed <- true
		return true
	}), newRig(t, 1)
	stuck.enqueue(fairshard.Job{Tenant: "acme", ID: "rings when it ends"})
	group := stuck.group(func(context.Context, *consumer.Job) error {
		silent.Store(true)
		<-swallowed
		close(started)
		return nil
	}, consumer.Options{Concurrency: 2, ShutdownGrace: time.Millisecond})
	ran := make(chan bool, 20)
	if err := group.Add(healthy.q, func(context.Context, *consumer.Job) error {
		time.Sleep(20 * time.Millisecond)
		ran <- true
		return nil
	}, 1); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = group.Run(ctx) })

	receive(t, started)
	healthy.enqueue(make([]fairshard.Job, cap(ran))...)
	for range cap(ran) {
		receive(t, ran)
	}
	if err := group.Health().Err; errors.Is(err, fairshard.ErrUnknown) {
		t.Errorf("the healthy queue drained only once the silent call had failed: %v", err)
	}
}

func TestHeadroomLeavesNoConsumerOfALargeFleetOut(t *testing.T) {
	t.Parallel()
	const fleet = 10
	r := newRig(t, 1)
	release := make(chan bool)
	defer close(release)
	for range fleet {
		r.start(func(context.Context, *consumer.Job) error { <-release; return nil }, consumer.Options{Concurrency: 2, MaxTenantShare: 0.5})
	}
	for r.rdb.ZCard(t.Context(), "jobs:{email:hub}:ranks").Val() < fleet {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(1500 * time.Millisecond) // Each has beaten again, so only eight are watching.
	r.enqueue(make([]fairshard.Job, 2*fleet)...)
	r.wantStats(fairshard.Stats{Running: fleet, Waiting: fleet})
}
