package harness_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/integration/harness"
)

// These tests show that each fault bites, so that a test which survives one has proved something.

var host = harness.Role[struct{}]{Name: "host", Run: func(ctx context.Context, _ struct{}) error {
	s, err := harness.Start(ctx, harness.Options{Topology: harness.Single})
	if err != nil {
		return err
	}
	fmt.Println(s.Addrs()[0])
	<-ctx.Done()
	return s.Close()
}}

func TestMain(m *testing.M) {
	host.Serve()
	os.Exit(m.Run())
}

func TestServersDieWithTheirParent(t *testing.T) {
	t.Parallel()
	addrs := make(chan string, 1)
	child, err := host.Start(struct{}{}, func(line string) { addrs <- line })
	harness.Must(t, err)
	var addr string
	select {
	case addr = <-addrs:
	case <-child.Done():
		t.Fatal(child.Wait())
	}
	harness.Must(t, child.Kill())
	harness.Eventually(t, harness.Patience, func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return errors.New("the server is still up")
		}
		return nil
	})
}

func TestEveryTopologyServesOverTLS(t *testing.T) {
	t.Parallel()
	for _, topology := range []harness.Topology{harness.Cluster, harness.Single, harness.Sentinel} {
		t.Run(topology.String(), func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Topology: topology, Replicas: 1, TLS: true})
			harness.Must(t, s.Client(t).Set(t.Context(), "k", "v", 0).Err())
		})
	}
}

func TestLaggingReplicaLosesWrites(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := harness.New(t, harness.Options{Replicas: 1, FailAfter: 2 * time.Second})
	primary, replica := pair(t, s, "k")

	harness.Must(t, replica.Lag(ctx))
	harness.Must(t, primary.Client.Set(ctx, "k", "v", 0).Err())
	harness.Must(t, primary.Kill())
	harness.Must(t, replica.DropUnapplied(ctx))
	harness.Must(t, replica.AwaitPromotion(ctx))
	harness.Must(t, s.Settle(ctx))
	if err := replica.Client.Get(ctx, "k").Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("reading the lost key: %v", err)
	}
}

func TestIsolatedPrimaryTakesWritesThatAreLost(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := harness.New(t, harness.Options{Replicas: 1, FailAfter: 2 * time.Second})
	primary, replica := pair(t, s, "k")

	heal, err := s.Isolate(ctx, primary)
	harness.Must(t, err)
	harness.Must(t, primary.Client.Set(ctx, "k", "v", 0).Err())
	harness.Must(t, replica.AwaitPromotion(ctx))
	harness.Must(t, heal(ctx))
	harness.Must(t, s.Settle(ctx))
	if err := s.Client(t).Get(ctx, "k").Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("reading the lost key: %v", err)
	}
}

func pair(t *testing.T, s *harness.Servers, key string) (primary, replica *harness.Node) {
	t.Helper()
	primary, err := s.PrimaryOf(t.Context(), key)
	harness.Must(t, err)
	replicas, err := s.ReplicasOf(t.Context(), primary)
	harness.Must(t, err)
	return primary, replicas[0]
}

func TestHalfMigratedSlotHasKeysOnBothSides(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := harness.New(t, harness.Options{})
	harness.Must(t, s.Client(t).MSet(ctx, "{a}1", "v", "{a}2", "v").Err())

	m, err := s.HalfMigrate(ctx, "{a}")
	harness.Must(t, err)
	if from, to := m.From.Client.DBSize(ctx).Val(), m.To.Client.DBSize(ctx).Val(); from != 1 || to != 1 {
		t.Errorf("keys are split %d and %d, want 1 and 1", from, to)
	}
	harness.Must(t, m.Finish(ctx))
	if got := m.To.Client.Exists(ctx, "{a}1", "{a}2").Val(); got != 2 {
		t.Errorf("the new primary serves %d keys, want 2", got)
	}
}

func TestClockSkew(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Topology: harness.Single, ClockSkew: -5 * time.Minute})
	now, err := s.Client(t).Time(t.Context()).Result()
	harness.Must(t, err)
	if behind := time.Since(now).Round(time.Minute); behind != 5*time.Minute {
		t.Errorf("the server is %v behind, want 5m", behind)
	}
}

func TestProxyDropsAReplyAfterItsCommandRan(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Topology: harness.Single})
	var dropped atomic.Bool
	proxy := &harness.Proxy{Judge: func(e harness.Exchange) harness.Verdict {
		if strings.EqualFold(e.Command[0], "incr") && dropped.CompareAndSwap(false, true) {
			return harness.Cut
		}
		return harness.Pass
	}}
	defer proxy.Close()
	opts := s.ClientOptions()
	opts.Dialer = proxy.Dial

	// go-redis sends the command again.
	if n, err := harness.Connect(t, opts).Incr(t.Context(), "n").Result(); n != 2 {
		t.Errorf("INCR = %d, %v; want 2", n, err)
	}
}

func TestProxyAddsARoundTrip(t *testing.T) {
	s := harness.New(t, harness.Options{Topology: harness.Single})
	proxy := &harness.Proxy{RoundTrip: time.Millisecond}
	defer proxy.Close()
	opts := s.ClientOptions()
	opts.Dialer = proxy.Dial
	rdb := harness.Connect(t, opts)

	took := make([]time.Duration, 200)
	for i := range took {
		start := time.Now()
		harness.Must(t, rdb.Ping(t.Context()).Err())
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	t.Logf("fastest %v, median %v", took[0], took[len(took)/2])
	if took[0] < time.Millisecond {
		t.Errorf("a round trip took %v", took[0])
	}
}
