package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// hedgeAfter is how long a node has to answer before another is asked too.
	hedgeAfter = 100 * time.Millisecond
	// settleAfter is how long an answer waits for a second or a newer one.
	settleAfter = 500 * time.Millisecond
	// gossipTime is how long nodes may take to learn of another's new role.
	gossipTime = 15 * time.Second
)

type answer struct {
	addr string
	view *view
	err  error
}

// surveyCluster asks nodes for their views and returns the newest. No one node
// can hold it up, and one that has missed a failover is not believed while
// another answers.
func (c *Client) surveyCluster(ctx context.Context, careful bool) (*view, error) {
	var known uint64
	old := c.view.Load()
	if old != nil {
		known = old.epoch
	}
	addrs := c.witnesses()
	answers := make(chan answer, len(addrs))
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	pending, wanted := 0, 1
	ask := func() {
		if len(addrs) > 0 {
			n := c.node(addrs[0])
			addrs = addrs[1:]
			pending++
			c.tasks.Go(func() {
				v, err := n.describe(asking)
				answers <- answer{n.addr, v, err}
			})
		}
	}
	ask()
	if careful {
		wanted++
		ask()
	}

	hedge := time.NewTicker(hedgeAfter)
	defer hedge.Stop()
	var best *view
	var failure error
	var failed []string
	var settled <-chan time.Time
	for wanted > 0 && pending > 0 {
		select {
		case <-hedge.C:
			// A node that was down may be back before a frozen one answers.
			if len(addrs) == 0 && len(failed) > 0 {
				addrs, failed = failed[:1:1], failed[1:]
			}
			ask()
		case <-settled:
			wanted = 0
		case a := <-answers:
			pending--
			if a.err == nil && a.view.epoch >= known {
				wanted--
			} else {
				ask()
			}
			switch {
			case a.err != nil:
				failed = append(failed, a.addr)
				// A lasting error, such as a wrong password, explains the most.
				if failure == nil || errors.Is(failure, ErrUnavailable) {
					failure = a.err
				}
			case best == nil:
				best, settled = a.view, time.After(settleAfter)
			case a.view.epoch > best.epoch:
				best = a.view
			}
		}
	}
	if best == nil {
		return nil, failure
	}
	if old != nil && (best.epoch > known || c.sinceFailover() < gossipTime) {
		c.adoptFollowers(ctx, best)
	}
	c.excuseNewcomers(ctx, best)
	return best, nil
}

// witnesses returns the addresses to ask, best first: where the last redirect
// pointed, the primaries, to which connections are open anyway, then the rest.
func (c *Client) witnesses() []string {
	var hinted, primaries, others []string
	c.mu.Lock()
	if c.hint != "" {
		hinted, c.hint = []string{c.hint}, ""
	}
	c.mu.Unlock()
	if v := c.view.Load(); v != nil {
		for _, p := range v.primaries {
			primaries = append(primaries, p.node.addr)
			others = append(others, p.replicas...)
		}
	}
	seen := map[string]bool{}
	var addrs []string
	for _, group := range [][]string{hinted, primaries, append(others, c.seeds...)} {
		for _, i := range rand.Perm(len(group)) {
			if !seen[group[i]] {
				seen[group[i]] = true
				addrs = append(addrs, group[i])
			}
		}
	}
	return addrs
}

// describe returns the cluster as n sees it. CLUSTER SLOTS has the addresses
// meant for clients; CLUSTER NODES has the epochs and every replica.
func (n *node) describe(ctx context.Context) (*view, error) {
	replies, err := n.query(ctx, askAnyone, []string{"CLUSTER", "SLOTS"}, []string{"CLUSTER", "NODES"})
	if err != nil {
		return nil, err
	}
	slots, nodes := replies[0], replies[1]
	switch {
	case slots.refusal.mentions("cluster support disabled"):
		return nil, fmt.Errorf("%s is not in cluster mode; connect with redis.NewClient", n.addr)
	case slots.refusal != "":
		return nil, slots.refusal.classify(n.addr)
	}

	var assignments []assignment
	servers := map[string][]endpoint{} // by primary's address: it, then its replicas
	for _, run := range slots.items {
		if len(run.items) < 3 {
			continue
		}
		if found := parseEndpoints(run.items[2:], n.addr); len(found) > 0 {
			assignments = append(assignments, assignment{run.items[0].number(), run.items[1].number(), found[0].addr})
			servers[found[0].addr] = found
		}
	}
	if len(assignments) == 0 {
		return nil, fmt.Errorf("%w: %s knows of no assigned slots", ErrUnavailable, n.addr)
	}

	v := n.client.newView(assignments)
	members := parseMembers(nodes.text, n.addr)
	serving := map[string]bool{}
	for _, p := range v.primaries {
		p.id = servers[p.node.addr][0].id
		p.findReplicas(servers[p.node.addr], members)
		serving[p.id] = true
	}
	for _, m := range members {
		v.epoch = max(v.epoch, m.epoch)
		if !m.failed && !serving[m.id] && !serving[m.primaryID] {
			v.adrift = append(v.adrift, m.addr)
		}
	}
	return v, nil
}

// findReplicas adds the replicas that CLUSTER SLOTS leaves out, because their
// offset is still 0, to those that it lists. Neither includes failed ones.
func (p *primary) findReplicas(listed []endpoint, members []member) {
	for _, replica := range listed[1:] {
		p.replicas = append(p.replicas, replica.addr)
	}
	for _, m := range members {
		if m.primaryID == p.id && !m.failed && !slices.ContainsFunc(listed, func(e endpoint) bool { return e.id == m.id }) {
			p.replicas = append(p.replicas, m.addr)
			p.unlisted = true
		}
	}
	slices.Sort(p.replicas)
}

type endpoint struct{ id, addr string }

// parseEndpoints reads the nodes of one entry of CLUSTER SLOTS.
func parseEndpoints(nodes []value, origin string) []endpoint {
	var endpoints []endpoint
	for _, n := range nodes {
		if len(n.items) < 2 {
			return nil
		}
		e := endpoint{addr: reachable(n.items[0].text, n.items[1].text, origin)}
		if len(n.items) > 2 {
			e.id = n.items[2].text
		}
		endpoints = append(endpoints, e)
	}
	return endpoints
}

// member is a line of CLUSTER NODES.
type member struct {
	endpoint
	primaryID string
	epoch     uint64
	myself    bool
	failed    bool // agreed by the cluster, unlike "fail?", which is one node's suspicion
	slots     []string
}

// self returns n's own line of CLUSTER NODES, or the zero member if it is refused.
func (n *node) self(ctx context.Context) (member, error) {
	replies, err := n.query(ctx, askAnyone, []string{"CLUSTER", "NODES"})
	if err != nil {
		return member{}, err
	}
	for _, m := range parseMembers(replies[0].text, n.addr) {
		if m.myself {
			return m, nil
		}
	}
	return member{}, nil
}

func parseMembers(text, origin string) []member {
	var members []member
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		flags := strings.Split(fields[2], ",")
		addr, _, _ := strings.Cut(fields[1], "@")
		m := member{
			primaryID: fields[3],
			myself:    slices.Contains(flags, "myself"),
			failed:    slices.Contains(flags, "fail"),
			slots:     fields[8:],
		}
		m.id, m.addr = fields[0], announced(addr, origin)
		m.epoch, _ = strconv.ParseUint(fields[6], 10, 64)
		members = append(members, m)
	}
	return members
}
