package localredis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

// Options describes a cluster. The zero value is three primaries.
type Options struct {
	// Primaries is how many servers share the slots, in equal ranges. The default is 3.
	Primaries int
	// Replicas is how many replicas each primary has.
	Replicas int
	// Server applies to every server.
	Server ServerOptions
}

// Cluster is a Redis Cluster. Its methods are for one goroutine at a time.
type Cluster struct {
	// Servers holds the first primaries in slot order, then their replicas, then servers added since.
	Servers []*Server

	opts ServerOptions
}

// StartCluster starts a cluster and waits until every server serves it and knows every other's role. That takes
// at least two seconds, for which a new primary refuses to serve. It returns [ErrNoServer] if none is installed.
func StartCluster(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Primaries < 0 || opts.Replicas < 0 {
		return nil, fmt.Errorf("start a cluster of %d primaries with %d replicas each: counts cannot be negative",
			opts.Primaries, opts.Replicas)
	}
	primaries := cmp.Or(opts.Primaries, 3)
	c := &Cluster{opts: opts.Server, Servers: make([]*Server, primaries*(1+opts.Replicas))}
	c.opts.Config = append([]string{"cluster-enabled yes"}, opts.Server.Config...)

	errs := make([]error, len(c.Servers))
	var starts sync.WaitGroup
	for i := range c.Servers {
		starts.Go(func() { c.Servers[i], errs[i] = StartServer(ctx, c.opts) })
	}
	starts.Wait()
	err := cmp.Or(errs...)
	if err == nil {
		err = c.form(ctx, primaries)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) form(ctx context.Context, primaries int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	for i, s := range c.Servers {
		if err := s.Client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(); err != nil {
			return err
		}
		if i < primaries {
			first, last := i*slots/primaries, (i+1)*slots/primaries-1
			if err := s.Client.Do(ctx, "CLUSTER", "ADDSLOTSRANGE", first, last).Err(); err != nil {
				return err
			}
		}
		if err := meet(ctx, s, c.Servers[:i]); err != nil {
			return err
		}
	}
	for i, replica := range c.Servers[primaries:] {
		if err := replicate(ctx, replica, c.Servers[i%primaries]); err != nil {
			return err
		}
	}
	return Until(ctx, func() error { return c.agreed(ctx, len(c.Servers)) })
}

// meet introduces s to each peer, which is quicker than gossip.
func meet(ctx context.Context, s *Server, peers []*Server) error {
	for _, peer := range peers {
		if err := s.Client.Do(ctx, "CLUSTER", "MEET", host, peer.Port, peer.Port+1).Err(); err != nil {
			return err
		}
	}
	return nil
}

func replicate(ctx context.Context, replica, primary *Server) error {
	id, err := primary.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return err
	}
	return Until(ctx, func() error { return replica.Client.ClusterReplicate(ctx, id).Err() })
}

// agreed reports whether every server is serving, knows all the others, and offers clients at least so many.
func (c *Cluster) agreed(ctx context.Context, offered int) error {
	for _, s := range c.Servers {
		info, err := s.Client.ClusterInfo(ctx).Result()
		if err != nil {
			return err
		}
		for _, want := range []string{"cluster_state:ok", fmt.Sprint("cluster_known_nodes:", len(c.Servers))} {
			if !strings.Contains(info, want+"\r\n") {
				return fmt.Errorf("%s does not report %s", s.Addr, want)
			}
		}
		ranges, err := s.Client.ClusterSlots(ctx).Result()
		if err != nil {
			return err
		}
		if n := countNodes(ranges); n < offered {
			return fmt.Errorf("%s offers %d of %d servers", s.Addr, n, offered)
		}
	}
	return nil
}

func countNodes(ranges []redis.ClusterSlot) int {
	seen := map[string]bool{}
	for _, r := range ranges {
		for _, node := range r.Nodes {
			seen[node.ID] = true
		}
	}
	return len(seen)
}

// Add starts a primary with no slots, and waits until every server knows it.
func (c *Cluster) Add(ctx context.Context) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	s, err := StartServer(ctx, c.opts)
	if err != nil {
		return nil, err
	}
	peers := c.Servers
	c.Servers = append(c.Servers, s)
	if err := meet(ctx, s, peers); err != nil {
		return nil, err
	}
	return s, Until(ctx, func() error { return c.agreed(ctx, 0) })
}

// Remove closes s, which must hold no slots, and has the other servers forget it.
func (c *Cluster) Remove(ctx context.Context, s *Server) error {
	id, err := s.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return err
	}
	c.Servers = slices.DeleteFunc(c.Servers, func(other *Server) bool { return other == s })
	for _, peer := range c.Servers {
		// Newer servers tell each other to forget.
		if forget := peer.Client.ClusterForget(ctx, id).Err(); !redis.HasErrorPrefix(forget, "Unknown node") {
			err = errors.Join(err, forget)
		}
	}
	return errors.Join(err, s.Close())
}

// Addrs returns every server's address.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		addrs[i] = s.Addr
	}
	return addrs
}

// Close kills the servers and removes their files.
func (c *Cluster) Close() (err error) {
	for _, s := range c.Servers {
		if s != nil {
			err = errors.Join(err, s.Close())
		}
	}
	c.Servers = nil
	return err
}
