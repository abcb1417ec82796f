package harness

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/internal/localredis"
)

// Topology is how servers are arranged.
type Topology int

// The topologies.
const (
	Cluster  Topology = iota // Redis Cluster
	Single                   // one primary
	Sentinel                 // one primary, watched by three Sentinels
)

func (t Topology) String() string { return [...]string{"cluster", "single", "sentinel"}[t] }

const sentinelName = "fairshard"

// Options describes the servers. The zero value is a cluster of three primaries that saves nothing.
type Options struct {
	Topology Topology
	// Primaries is the size of a Cluster. The default is 3.
	Primaries int
	// Replicas is how many replicas each primary has.
	Replicas int
	// FailAfter is how long a server may be silent before its peers give it up. The default is 15 s.
	FailAfter time.Duration
	// AOF has every write on disk before its reply.
	AOF bool
	// TLS has servers speak only TLS, and demand a client certificate.
	TLS bool
	// ClockSkew is added to the servers' time of day, in whole seconds. It needs Linux and a C compiler.
	ClockSkew time.Duration
	// Config holds further lines for redis.conf, such as "maxmemory 8mb" or "user app on >secret ~* +@all".
	Config []string
}

// Servers is a running topology.
type Servers struct {
	topology  Topology
	dir       string
	release   func()
	tls       *tls.Config
	cluster   *localredis.Cluster
	sentinels []*localredis.Server

	mu    sync.Mutex
	nodes []*Node
	bus   *bus
}

// New starts servers that last as long as the test. If it fails, their logs are kept among its artifacts.
func New(t testing.TB, opts Options) *Servers {
	t.Helper()
	s, err := Start(t.Context(), opts)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, n := range s.Nodes() {
				path := fmt.Sprintf("%s/%d.log", t.ArtifactDir(), n.Port)
				if err := os.WriteFile(path, []byte(n.Log()), 0o600); err != nil {
					t.Error(err)
				}
			}
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Start starts servers and waits until they serve, with their replicas in step. The caller closes them.
func Start(ctx context.Context, opts Options) (*Servers, error) {
	dir, err := os.MkdirTemp("", "fairshard-test-")
	if err != nil {
		return nil, err
	}
	release, err := localredis.IfOrphaned("rm", "-rf", dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	s := &Servers{topology: opts.Topology, dir: dir, release: release}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Servers) start(ctx context.Context, opts Options) error {
	env, err := skewClock(ctx, s.dir, opts.ClockSkew)
	if err != nil {
		return err
	}
	base := localredis.ServerOptions{Dir: s.dir, Launch: localredis.Installed(env...)}
	if image := os.Getenv(ImageVariable); image != "" {
		base.Launch = inContainer(image, s.dir, env)
	}
	if opts.TLS {
		if s.tls, base.Config, err = makeCertificate(s.dir); err != nil {
			return err
		}
		base.TLS = s.tls
	}
	failAfter := cmp.Or(opts.FailAfter, 15*time.Second).Milliseconds()

	data := base
	data.Config = slices.Concat(base.Config, []string{
		fmt.Sprint("cluster-node-timeout ", failAfter),
		"cluster-replica-validity-factor 0", // a replica stands for election however far behind it is
		"cluster-allow-replica-migration no",
	})
	if opts.AOF {
		data.Config = append(data.Config, "appendonly yes", "appendfsync always")
	}
	data.Config = append(data.Config, opts.Config...)

	if opts.Topology == Cluster {
		s.cluster, err = localredis.StartCluster(ctx,
			localredis.Options{Primaries: opts.Primaries, Replicas: opts.Replicas, Server: data})
		if err != nil {
			return err
		}
		for _, server := range s.cluster.Servers {
			s.adopt(server)
		}
	} else if err := s.startPrimary(ctx, data, opts.Replicas); err != nil {
		return err
	}
	if err := s.Settle(ctx); err != nil || opts.Topology != Sentinel {
		return err
	}
	return s.startSentinels(ctx, base, failAfter, opts.Replicas)
}

func (s *Servers) startPrimary(ctx context.Context, opts localredis.ServerOptions, replicas int) error {
	for i := range 1 + replicas {
		server, err := localredis.StartServer(ctx, opts)
		if err != nil {
			return err
		}
		s.adopt(server)
		if i == 0 {
			opts.Config = append(slices.Clip(opts.Config), fmt.Sprint("replicaof 127.0.0.1 ", server.Port))
		}
	}
	return nil
}

func (s *Servers) startSentinels(ctx context.Context, opts localredis.ServerOptions, failAfter int64, replicas int) error {
	const count = 3
	opts.Sentinel = true
	opts.Config = slices.Concat(opts.Config, []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 2", sentinelName, s.nodes[0].Port),
		fmt.Sprintf("sentinel down-after-milliseconds %s %d", sentinelName, failAfter),
		fmt.Sprintf("sentinel failover-timeout %s %d", sentinelName, 2*failAfter),
	})
	for range count {
		server, err := localredis.StartServer(ctx, opts)
		if err != nil {
			return err
		}
		s.sentinels = append(s.sentinels, server)
	}
	return Await(ctx, func() error {
		for _, server := range s.sentinels {
			cmd := redis.NewMapStringStringCmd(ctx, "SENTINEL", "MASTER", sentinelName)
			if err := server.Client.Process(ctx, cmd); err != nil {
				return err
			}
			if view := cmd.Val(); view["num-other-sentinels"] != fmt.Sprint(count-1) || view["num-slaves"] != fmt.Sprint(replicas) {
				return fmt.Errorf("sentinel %s has not met everyone: %v", server.Addr, view)
			}
		}
		return nil
	})
}

func (s *Servers) adopt(server *localredis.Server) *Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := &Node{Server: server}
	s.nodes = append(s.nodes, n)
	return n
}

// Nodes returns the servers that hold data, up or down: the first primaries, their replicas, then any added.
func (s *Servers) Nodes() []*Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.nodes)
}

// Addrs returns the addresses that a client starts from: every node of a cluster, the Sentinels, or the primary.
func (s *Servers) Addrs() (addrs []string) {
	for _, server := range s.sentinels {
		addrs = append(addrs, server.Addr)
	}
	for i, n := range s.Nodes() {
		if s.topology == Cluster || s.topology == Single && i == 0 {
			addrs = append(addrs, n.Addr)
		}
	}
	return addrs
}

// ClientOptions returns go-redis's defaults with only what is needed to reach the servers, for the caller to
// adjust and pass to [redis.NewUniversalClient].
func (s *Servers) ClientOptions() *redis.UniversalOptions {
	opts := &redis.UniversalOptions{Addrs: s.Addrs(), TLSConfig: s.tls, IsClusterMode: s.topology == Cluster}
	if s.topology == Sentinel {
		opts.MasterName = sentinelName
	}
	return opts
}

// Client returns a new client with default options, closed when the test ends.
func (s *Servers) Client(t testing.TB) redis.UniversalClient { return Connect(t, s.ClientOptions()) }

// Connect returns a new client, closed when the test ends.
func Connect(t testing.TB, opts *redis.UniversalOptions) redis.UniversalClient {
	rdb := redis.NewUniversalClient(opts)
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

// Close kills the servers and removes their files.
func (s *Servers) Close() error {
	servers := slices.Clone(s.sentinels)
	for _, n := range s.Nodes() {
		servers = append(servers, n.Server)
	}
	errs := make([]error, len(servers))
	var closes sync.WaitGroup
	for i, server := range servers {
		closes.Go(func() { errs[i] = server.Close() })
	}
	closes.Wait()
	if s.bus != nil {
		s.bus.close()
	}
	s.release()
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}
