package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// present returns the nodes that are not killed, frozen or isolated.
func (s *Servers) present() []*Node {
	return slices.DeleteFunc(s.Nodes(), func(n *Node) bool { return n.away.Load() })
}

// where returns the present nodes whose replication state matches.
func (s *Servers) where(ctx context.Context, match func(Info) bool) (nodes []*Node, err error) {
	for _, n := range s.present() {
		info, err := n.Info(ctx, "replication")
		if err != nil {
			return nil, err
		}
		if match(info) {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

// Primaries returns the nodes that are up and are primaries now.
func (s *Servers) Primaries(ctx context.Context) ([]*Node, error) { return s.where(ctx, Info.primary) }

// ReplicasOf returns the nodes that are up and follow primary now.
func (s *Servers) ReplicasOf(ctx context.Context, primary *Node) ([]*Node, error) {
	return s.where(ctx, func(info Info) bool { return info.replicaOf(primary) })
}

// PrimaryOf returns the primary that holds key's slot, or outside a cluster the only primary.
func (s *Servers) PrimaryOf(ctx context.Context, key string) (*Node, error) {
	primaries, err := s.Primaries(ctx)
	if err != nil {
		return nil, err
	}
	for _, n := range primaries {
		if s.topology != Cluster {
			return n, nil
		}
		slot, err := n.Client.ClusterKeySlot(ctx, key).Result()
		if err != nil {
			return nil, err
		}
		ranges, err := n.Client.ClusterSlots(ctx).Result()
		if err != nil {
			return nil, err
		}
		for _, r := range ranges {
			if r.Start <= int(slot) && int(slot) <= r.End && r.Nodes[0].Addr == n.Addr {
				return n, nil
			}
		}
	}
	return nil, fmt.Errorf("no primary that is up holds %q", key)
}

// Settle waits until every node that is up serves, each replica is linked to its primary, and in a cluster all
// agree on who holds what.
func (s *Servers) Settle(ctx context.Context) error {
	return Await(ctx, func() error {
		unlinked, err := s.where(ctx, Info.syncing)
		if err != nil {
			return err
		}
		if len(unlinked) > 0 {
			return fmt.Errorf("replication at %s is not in step", unlinked[0].Addr)
		}
		if s.topology != Cluster {
			return nil
		}
		return s.agreed(ctx)
	})
}

func (s *Servers) agreed(ctx context.Context) error {
	var views []string
	for _, n := range s.present() {
		state, err := n.Client.ClusterInfo(ctx).Result()
		if err != nil {
			return err
		}
		if parseInfo(state)["cluster_state"] != "ok" {
			return fmt.Errorf("%s says that the cluster is down", n.Addr)
		}
		ranges, err := n.Client.ClusterSlots(ctx).Result()
		if err != nil {
			return err
		}
		var view []string
		for _, r := range ranges {
			view = append(view, fmt.Sprintf("%d-%d on %s and %d more", r.Start, r.End, r.Nodes[0].Addr, len(r.Nodes)-1))
		}
		slices.Sort(view)
		views = append(views, strings.Join(view, ", "))
	}
	if views = slices.Compact(views); len(views) > 1 {
		return fmt.Errorf("nodes disagree: %s; or %s", views[0], views[1])
	}
	return nil
}

// AddNode adds a primary with no slots to a cluster.
func (s *Servers) AddNode(ctx context.Context) (*Node, error) {
	server, err := s.cluster.Add(ctx)
	if server == nil {
		return nil, err
	}
	return s.adopt(server), err
}

// RemoveNode moves n's slots to the other primaries, with the servers' own tool, and takes it out of the cluster.
func (s *Servers) RemoveNode(ctx context.Context, n *Node) error {
	if err := s.Rebalance(ctx, n, 0); err != nil {
		return err
	}
	s.mu.Lock()
	s.nodes = slices.DeleteFunc(s.nodes, func(other *Node) bool { return other == n })
	s.mu.Unlock()
	return s.cluster.Remove(ctx, n.Server)
}

// Each calls do for every node that is up.
func (s *Servers) Each(do func(*Node) error) (err error) {
	for _, n := range s.present() {
		err = errors.Join(err, do(n))
	}
	return err
}

// Flush deletes all data.
func (s *Servers) Flush(ctx context.Context) error {
	primaries, err := s.Primaries(ctx)
	for _, n := range primaries {
		err = errors.Join(err, n.Client.Do(ctx, "FLUSHALL", "SYNC").Err())
	}
	return err
}
