package cluster

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Replicas are recounted after recountAfter. No call relies on a count of
	// none that is older than trustNoneFor.
	recountAfter = time.Second
	trustNoneFor = 2 * time.Second

	// Outside a cluster, nobody marks a replica failed, so one that its primary
	// has lost counts for a while longer. With Sentinel that outlasts the 30 s
	// after which, by default, it replaces a primary that is cut off.
	lostLinkGrace         = 10 * time.Second
	sentinelLostLinkGrace = 35 * time.Second

	// replicaTimeout bounds what a question to a replica adds to a refresh.
	replicaTimeout = 250 * time.Millisecond
)

// liveReplicas returns how many replicas must confirm a write to n.
func (n *node) liveReplicas(ctx context.Context) (int, error) {
	c := n.client
	if c.mode != modeCluster {
		replicas, err := n.linkedReplicas(ctx, recountAfter)
		return len(replicas), err
	}
	v := c.view.Load()
	p, age := v.primary(n), v.age()
	switch {
	case p == nil || len(p.replicas) == 0 && age > trustNoneFor:
		v, err := c.refresh(ctx)
		if err != nil {
			return 0, err
		}
		if p = v.primary(n); p == nil {
			return 0, nodeError(ErrUnavailable, n.addr, errDeposed)
		}
	case age > recountAfter:
		c.refreshSoon(false)
	}
	return len(p.replicas), nil
}

// adoptFollowers adds to v the replicas that have turned to a new primary. They
// know of it seconds before the rest of the cluster does.
func (c *Client) adoptFollowers(ctx context.Context, v *view) {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	selves := make([]member, len(v.adrift))
	var checks sync.WaitGroup
	for i, addr := range v.adrift {
		checks.Go(func() { selves[i], _ = c.node(addr).self(ctx) })
	}
	checks.Wait()
	for i, self := range selves {
		for _, p := range v.primaries {
			if self.myself && self.primaryID == p.id {
				p.replicas, p.unlisted = append(p.replicas, v.adrift[i]), true
			}
		}
	}
}

// excuseNewcomers drops from v the replicas that say they are still waiting for
// their first copy of the data. That can take minutes, in which they confirm
// nothing, and the cluster does not promote them. Replicas are asked only where
// there is a sign of one.
func (c *Client) excuseNewcomers(ctx context.Context, v *view) {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	var checks sync.WaitGroup
	for _, p := range v.primaries {
		if lagging := p.node.lagging.Swap(false); !lagging && !p.unlisted {
			continue
		}
		for i, addr := range p.replicas {
			checks.Go(func() {
				info, err := c.node(addr).info(ctx, "replication")
				if err == nil && info["master_link_down_since_seconds"] == "-1" {
					p.replicas[i] = ""
					p.node.lagging.Store(true)
				}
			})
		}
	}
	checks.Wait()
	for _, p := range v.primaries {
		p.replicas = slices.DeleteFunc(p.replicas, func(addr string) bool { return addr == "" })
	}
}

// linkHistory remembers the replicas of a primary that is not in a cluster.
type linkHistory struct {
	counting atomic.Bool // a caller is recounting for the others

	mu       sync.Mutex
	replicas []string
	history  string    // the primary's replication ID
	checked  time.Time // when the primary last answered
	complete time.Time // when it last had that many replicas
}

// linkedReplicas returns the replicas of a primary that is not in a cluster,
// asking it if its last answer is older than maxAge.
func (n *node) linkedReplicas(ctx context.Context, maxAge time.Duration) ([]string, error) {
	h := &n.links
	h.mu.Lock()
	replicas, age := h.replicas, time.Since(h.checked)
	h.mu.Unlock()
	if age < maxAge {
		return replicas, nil
	}
	if h.counting.CompareAndSwap(false, true) {
		defer h.counting.Store(false)
	} else if maxAge > 0 && age < trustNoneFor {
		return replicas, nil
	}

	online, history, err := n.onlineReplicas(ctx)
	if err != nil {
		return nil, err
	}
	return h.record(time.Now(), n.client.mode, online, history), nil
}

func (h *linkHistory) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replicas, h.checked = nil, time.Time{}
}

func (h *linkHistory) record(now time.Time, m mode, online []string, history string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	grace := sentinelLostLinkGrace
	if m == modeSingle {
		grace = lostLinkGrace
	}
	// A fixed address with a new history leads to a promoted or restarted server.
	replaced := m == modeSingle && history != h.history
	if len(online) >= len(h.replicas) || replaced || now.Sub(h.complete) > grace {
		h.replicas, h.complete = online, now
	}
	h.history, h.checked = history, now
	return h.replicas
}

// onlineReplicas returns the replicas that n is streaming to, and its replication ID.
func (n *node) onlineReplicas(ctx context.Context) (replicas []string, history string, err error) {
	// Calls wait behind this one, so it too must end when n is replaced.
	replies, err := n.query(ctx, askPrimary, []string{"INFO", "replication"})
	if err != nil {
		return nil, "", err
	}
	if info := parseInfo(replies[0].text); info["role"] != "" {
		for name, line := range info {
			if strings.HasPrefix(name, "slave") && strings.Contains(line, "state=online") {
				replicas = append(replicas, net.JoinHostPort(infoPart(line, "ip"), infoPart(line, "port")))
			}
		}
		slices.Sort(replicas)
		return replicas, info["master_replid"], nil
	}

	if replies, err = n.query(ctx, askPrimary, []string{"ROLE"}); err != nil {
		return nil, "", err
	}
	role := replies[0]
	if role.refusal.transient() || role.refusal.code() == "NOAUTH" {
		return nil, "", role.refusal.classify(n.addr)
	}
	if len(role.items) == 3 && role.items[0].text == "master" {
		for _, replica := range role.items[2].items {
			if len(replica.items) >= 2 {
				replicas = append(replicas, net.JoinHostPort(replica.items[0].text, replica.items[1].text))
			}
		}
	}
	return replicas, "", nil
}

// infoPart returns one part of an INFO value of the form "a=1,b=2".
func infoPart(line, name string) string {
	for part := range strings.SplitSeq(line, ",") {
		if value, ok := strings.CutPrefix(part, name+"="); ok {
			return value
		}
	}
	return ""
}
