package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
)

// A cluster bus message names its sender at this place in its header.
const senderFrom, senderTo = 40, 80

// bus carries the cluster's gossip through relays, so that one node's can be dropped.
type bus struct {
	relays   map[*Node]*relay
	isolated atomic.Value // a node's ID, or ""
}

// Isolate cuts a cluster's primary off from its peers and replicas, but not from clients, until heal is called.
func (s *Servers) Isolate(ctx context.Context, primary *Node) (heal func(context.Context) error, err error) {
	if err := s.relayBus(ctx); err != nil {
		return nil, err
	}
	id, err := primary.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return nil, err
	}
	replicas, err := s.ReplicasOf(ctx, primary)
	if err != nil {
		return nil, err
	}
	primary.away.Store(true)
	s.bus.isolated.Store(id)
	for _, replica := range replicas {
		err = errors.Join(err, replica.unlink(ctx))
	}
	return func(ctx context.Context) (err error) {
		for _, replica := range replicas {
			err = errors.Join(err, replica.relink(ctx))
		}
		s.bus.isolated.Store("")
		for _, r := range s.bus.relays {
			r.cut() // streams that lost bytes cannot go on
		}
		primary.away.Store(false)
		return err
	}, err
}

// relayBus has every node announce a relay as its bus port, and waits until its peers use that.
func (s *Servers) relayBus(ctx context.Context) error {
	if s.bus == nil {
		s.bus = &bus{relays: map[*Node]*relay{}}
		s.bus.isolated.Store("")
	}
	var announced []string
	err := s.Each(func(n *Node) error {
		id, err := n.Client.ClusterMyID(ctx).Result()
		if err != nil {
			return err
		}
		if s.bus.relays[n] == nil {
			r, err := newRelay(fmt.Sprint("127.0.0.1:", n.Port+1), func(peer, node net.Conn) { s.bus.carry(peer, node, id) })
			if err != nil {
				return err
			}
			s.bus.relays[n] = r
		}
		port := s.bus.relays[n].listener.Addr().(*net.TCPAddr).Port
		announced = append(announced, fmt.Sprint(n.Addr, "@", port))
		return n.Client.Do(ctx, "CONFIG", "SET", "cluster-announce-bus-port", port).Err()
	})
	if err != nil {
		return err
	}
	return Await(ctx, func() error {
		return s.Each(func(n *Node) error {
			view, err := n.Client.ClusterNodes(ctx).Result()
			for _, addr := range announced {
				if !strings.Contains(view, addr) {
					return errors.Join(err, fmt.Errorf("%s does not know of %s", n.Addr, addr))
				}
			}
			return nil
		})
	})
}

func (b *bus) carry(peer, node net.Conn, nodeID string) {
	header := make([]byte, senderTo)
	if _, err := io.ReadFull(peer, header); err != nil {
		return
	}
	peerID := string(header[senderFrom:])
	unlessIsolated := func(to net.Conn) io.Writer {
		return writerFunc(func(p []byte) (int, error) {
			if id := b.isolated.Load(); id == nodeID || id == peerID {
				return len(p), nil
			}
			return to.Write(p)
		})
	}
	both(peer, node,
		func() { _, _ = io.Copy(unlessIsolated(node), io.MultiReader(strings.NewReader(string(header)), peer)) },
		func() { _, _ = io.Copy(unlessIsolated(peer), node) })
}

func (b *bus) close() {
	for _, r := range b.relays {
		r.close()
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
