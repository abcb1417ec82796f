package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Node is a primary.
type Node struct {
	Addr     string
	Replicas []string // addresses of the replicas that confirmation waits for
	Slots    int      // how many of the 16,384 slots it serves
}

// Topology is a snapshot of which primary serves which keys.
type Topology struct {
	Primaries []Node // sorted by address
	Clustered bool   // the servers run Redis Cluster
	spans     spans
}

// NodeFor returns the primary that serves key, or the zero Node if none does.
func (t Topology) NodeFor(key string) Node {
	if i := t.spans.find(Slot(key)); i >= 0 {
		return t.Primaries[i]
	}
	return Node{}
}

// Topology asks Redis for its primaries and their live replicas. A server that
// is not in a cluster is one primary with every slot.
func (c *Client) Topology(ctx context.Context) (Topology, error) {
	v, err := c.refresh(ctx)
	if err != nil {
		return Topology{}, fmt.Errorf("read the topology: %w", err)
	}
	t := Topology{Clustered: c.mode == modeCluster, spans: v.spans}
	for _, p := range v.primaries {
		replicas := p.replicas
		if !t.Clustered {
			if replicas, err = p.node.linkedReplicas(ctx, 0); err != nil {
				return Topology{}, fmt.Errorf("read the topology: %w", err)
			}
		}
		t.Primaries = append(t.Primaries, Node{Addr: p.node.addr, Replicas: slices.Clone(replicas), Slots: p.slots})
	}
	return t, nil
}

// span is a run of slots, both ends included, and the index of their primary.
type span struct{ first, last, primary int }

// spans is sorted by slot.
type spans []span

// find returns the index of slot's primary, or -1.
func (s spans) find(slot int) int {
	i, _ := slices.BinarySearchFunc(s, slot, func(s span, slot int) int { return s.last - slot })
	if i == len(s) || s[i].first > slot {
		return -1
	}
	return s[i].primary
}

// view is one answer to "who serves what". It does not change once published.
type view struct {
	primaries []*primary // sorted by address
	spans     spans
	epoch     uint64 // the highest configuration epoch, which grows with each failover
	taken     time.Time
	adrift    []string // nodes not marked failed that neither serve slots nor follow a node that does
}

type primary struct {
	node     *node
	id       string // in a cluster
	slots    int
	replicas []string // in a cluster, the live ones
	unlisted bool     // CLUSTER SLOTS left out one of replicas
}

// assignment is a run of slots and the address that serves it.
type assignment struct {
	first, last int
	addr        string
}

func (c *Client) newView(assignments []assignment) *view {
	v := &view{taken: time.Now()}
	index := map[string]int{}
	slices.SortFunc(assignments, func(a, b assignment) int { return strings.Compare(a.addr, b.addr) })
	for _, a := range assignments {
		i, known := index[a.addr]
		if !known {
			i = len(v.primaries)
			index[a.addr] = i
			v.primaries = append(v.primaries, &primary{node: c.node(a.addr)})
		}
		v.primaries[i].slots += a.last - a.first + 1
		v.spans = append(v.spans, span{a.first, a.last, i})
	}
	slices.SortFunc(v.spans, func(a, b span) int { return a.first - b.first })
	return v
}

func (c *Client) soleView(addr string) *view {
	return c.newView([]assignment{{0, slotCount - 1, addr}})
}

func (v *view) age() time.Duration { return time.Since(v.taken) }

// primary returns n's entry, or nil if it is not a primary.
func (v *view) primary(n *node) *primary {
	i, found := slices.BinarySearchFunc(v.primaries, n.addr, func(p *primary, addr string) int {
		return strings.Compare(p.node.addr, addr)
	})
	if !found {
		return nil
	}
	return v.primaries[i]
}
