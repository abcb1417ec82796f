package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/internal/localredis"
)

// Migration is a slot on its way between two primaries, key by key.
type Migration struct {
	// From and To are the slot's old and new primaries.
	From, To *Node

	servers *Servers
	slot    int
	toID    string
}

// HalfMigrate starts to move key's slot to another primary, moves half of its keys, and leaves it so.
func (s *Servers) HalfMigrate(ctx context.Context, key string) (*Migration, error) {
	from, err := s.PrimaryOf(ctx, key)
	if err != nil {
		return nil, err
	}
	primaries, err := s.Primaries(ctx)
	if err != nil {
		return nil, err
	}
	m := &Migration{From: from, servers: s}
	for i, n := range primaries {
		if n == from {
			m.To = primaries[(i+1)%len(primaries)]
		}
	}
	slot, fromID, toID := from.Client.ClusterKeySlot(ctx, key), from.Client.ClusterMyID(ctx), m.To.Client.ClusterMyID(ctx)
	if err := errors.Join(slot.Err(), fromID.Err(), toID.Err()); err != nil {
		return nil, err
	}
	m.slot, m.toID = int(slot.Val()), toID.Val()

	if err := m.setSlot(ctx, m.To, "IMPORTING", fromID.Val()); err != nil {
		return nil, err
	}
	if err := m.setSlot(ctx, from, "MIGRATING", m.toID); err != nil {
		return nil, err
	}
	keys, err := from.Client.ClusterCountKeysInSlot(ctx, m.slot).Result()
	if err != nil {
		return nil, err
	}
	return m, m.move(ctx, int(keys+1)/2)
}

// Finish moves the remaining keys and hands the slot over.
func (m *Migration) Finish(ctx context.Context) error {
	if err := m.move(ctx, 1<<30); err != nil {
		return err
	}
	primaries, err := m.servers.Primaries(ctx)
	if err != nil {
		return err
	}
	for _, n := range append([]*Node{m.To, m.From}, primaries...) {
		if err := m.setSlot(ctx, n, "NODE", m.toID); err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) setSlot(ctx context.Context, n *Node, state, id string) error {
	return n.Client.Do(ctx, "CLUSTER", "SETSLOT", m.slot, state, id).Err()
}

// move sends up to limit keys, ten a command as redis-cli does.
func (m *Migration) move(ctx context.Context, limit int) error {
	for limit > 0 {
		keys, err := m.From.Client.ClusterGetKeysInSlot(ctx, m.slot, min(limit, 10)).Result()
		if err != nil || len(keys) == 0 {
			return err
		}
		args := []any{"MIGRATE", "127.0.0.1", m.To.Port, "", 0, Patience.Milliseconds(), "KEYS"}
		for _, key := range keys {
			args = append(args, key)
		}
		if err := m.From.Client.Do(ctx, args...).Err(); err != nil {
			return err
		}
		limit -= len(keys)
	}
	return nil
}

// Reshard moves a number of slots, lowest first, with redis-cli --cluster reshard.
func (s *Servers) Reshard(ctx context.Context, from, to *Node, slots int) error {
	fromID, toID := from.Client.ClusterMyID(ctx), to.Client.ClusterMyID(ctx)
	if err := errors.Join(fromID.Err(), toID.Err()); err != nil {
		return err
	}
	return s.manage(ctx, "reshard",
		"--cluster-from", fromID.Val(), "--cluster-to", toID.Val(), "--cluster-slots", strconv.Itoa(slots))
}

// Rebalance runs redis-cli --cluster rebalance, with the given weight for n and 1 for the other primaries.
func (s *Servers) Rebalance(ctx context.Context, n *Node, weight float64) error {
	id, err := n.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return err
	}
	return s.manage(ctx, "rebalance", "--cluster-use-empty-masters", "--cluster-weight", fmt.Sprint(id, "=", weight))
}

// manage runs the cluster manager that came with the servers. It refuses to work while they disagree.
func (s *Servers) manage(ctx context.Context, verb string, flags ...string) error {
	if err := s.Settle(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	n := s.present()[0]
	args := append([]string{"--cluster", verb, n.Addr, "--cluster-yes"}, flags...)
	run := runInstalledCLI
	if c, ok := n.Process().(*container); ok {
		run = c.runCLI
	}
	if out, err := run(ctx, args); err != nil {
		return fmt.Errorf("redis-cli %s: %w\n%s", strings.Join(args, " "), err, out[max(0, len(out)-2048):])
	}
	return s.Settle(ctx)
}

func runInstalledCLI(ctx context.Context, args []string) ([]byte, error) {
	server, err := localredis.Find()
	if err != nil {
		return nil, err
	}
	cli := strings.Replace(filepath.Base(server), "-server", "-cli", 1)
	return exec.CommandContext(ctx, cli, args...).CombinedOutput()
}
