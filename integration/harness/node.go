package harness

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/fairshard/fairshard/internal/localredis"
)

// Node is a server that holds data. Its Addr and Client reach it alone.
type Node struct {
	*localredis.Server

	away atomic.Bool // killed, frozen or isolated, so not to be asked about the topology
}

// Kill ends the node with SIGKILL. Its ports and files are kept for [Node.Restart].
func (n *Node) Kill() error {
	n.away.Store(true)
	return n.Process().Kill()
}

// Restart kills the node if it is up, starts it, and waits until it has loaded its data.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Kill(); err != nil {
		return err
	}
	if err := n.Start(ctx); err != nil {
		return err
	}
	n.away.Store(false)
	return nil
}

// Freeze stops the node with SIGSTOP: its connections stay open, and nothing answers.
func (n *Node) Freeze() error {
	n.away.Store(true)
	return n.Process().Signal(syscall.SIGSTOP)
}

// Thaw undoes [Node.Freeze].
func (n *Node) Thaw() error {
	defer n.away.Store(false)
	return n.Process().Signal(syscall.SIGCONT)
}

// Lag keeps a replica from applying or confirming writes, while it stays connected and looks healthy to its
// peers. If its primary dies before [Node.CatchUp], those writes are gone.
func (n *Node) Lag(ctx context.Context) error {
	return n.Client.Do(ctx, "CLIENT", "PAUSE", (10 * Patience).Milliseconds(), "WRITE").Err()
}

// CatchUp undoes [Node.Lag].
func (n *Node) CatchUp(ctx context.Context) error { return n.Client.Do(ctx, "CLIENT", "UNPAUSE").Err() }

// DropUnapplied undoes [Node.Lag] once the primary is dead, discarding the writes that the replica had not applied.
func (n *Node) DropUnapplied(ctx context.Context) error {
	return errors.Join(n.Client.ClientKillByFilter(ctx, "TYPE", "master").Err(), n.CatchUp(ctx))
}

// AwaitPromotion returns as soon as the node is a primary.
func (n *Node) AwaitPromotion(ctx context.Context) error {
	return Await(ctx, func() error {
		info, err := n.Info(ctx, "replication")
		if err == nil && !info.primary() {
			return fmt.Errorf("%s is still a replica", n.Addr)
		}
		return err
	})
}

// Follows returns nil if the node is a replica of primary, with its link up.
func (n *Node) Follows(ctx context.Context, primary *Node) error {
	info, err := n.Info(ctx, "replication")
	if err == nil && (!info.replicaOf(primary) || !info.linked()) {
		return fmt.Errorf("%s does not follow %s", n.Addr, primary.Addr)
	}
	return err
}

// FailOver has a cluster's replica swap roles with its live primary, and waits until it has.
func (n *Node) FailOver(ctx context.Context) error {
	if err := n.Client.ClusterFailover(ctx).Err(); err != nil {
		return err
	}
	return n.AwaitPromotion(ctx)
}

// unlink breaks a replica's link to its primary, and gives it credentials with which it cannot make another.
func (n *Node) unlink(ctx context.Context) error {
	return errors.Join(
		n.Client.Do(ctx, "CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong").Err(),
		n.Client.ClientKillByFilter(ctx, "TYPE", "master").Err())
}

func (n *Node) relink(ctx context.Context) error {
	return n.Client.Do(ctx, "CONFIG", "SET", "masteruser", "", "masterauth", "").Err()
}
