package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// inspectTimeout keeps one frozen primary from hiding the reports of the others.
const inspectTimeout = 3 * time.Second

// NodeReport describes a primary. Each group of fields is zero unless its
// Known field is set: servers may refuse INFO or leave sections out.
type NodeReport struct {
	Node
	// Err is why the primary could not be reached, if it could not.
	Err error

	ServerKnown bool
	Server      string // "redis" or "valkey"
	Version     string

	MemoryKnown    bool
	UsedMemory     int64  // bytes
	MaxMemory      int64  // bytes; 0 is no limit
	EvictionPolicy string // maxmemory-policy

	PersistenceKnown bool
	AOF              bool      // the append-only file is on
	LastSave         time.Time // the last RDB snapshot, or else the server's start
	RDBSaves         int64     // snapshots since the server started; 0 before Redis 7
	PersistenceOK    bool      // the last AOF write and the last snapshot succeeded

	MigrationsKnown      bool // always set outside a cluster
	Migrating, Importing []int
}

// Evicts reports whether the server is known to evict keys that have no expiry.
func (r NodeReport) Evicts() bool {
	return r.MaxMemory > 0 && strings.HasPrefix(r.EvictionPolicy, "allkeys-")
}

// Inspect reports on every primary, in order of address. One that cannot be
// reached has Err set, and does not fail the call.
func (c *Client) Inspect(ctx context.Context) ([]NodeReport, error) {
	t, err := c.Topology(ctx)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	reports := make([]NodeReport, len(t.Primaries))
	var asked sync.WaitGroup
	for i, p := range t.Primaries {
		reports[i].Node = p
		asked.Go(func() { reports[i].Err = c.node(p.Addr).report(limited, &reports[i]) })
	}
	asked.Wait()
	return reports, nil
}

// CheckEviction returns an [ErrEviction] if a primary has maxmemory set with an
// allkeys-* policy. Primaries that do not say, or cannot be reached, pass.
func (c *Client) CheckEviction(ctx context.Context) error {
	reports, err := c.Inspect(ctx)
	if err != nil {
		return err
	}
	for _, r := range reports {
		if r.Evicts() {
			return fmt.Errorf("%w: %s has maxmemory %d with maxmemory-policy %s; set the policy to noeviction",
				ErrEviction, r.Addr, r.MaxMemory, r.EvictionPolicy)
		}
		if errors.Is(r.Err, ErrClosed) || r.Err != nil && ctx.Err() != nil {
			err = r.Err
		}
	}
	return err
}

func (n *node) report(ctx context.Context, r *NodeReport) error {
	info, err := n.info(ctx, "server", "memory", "persistence")
	if err != nil {
		return err
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(info[name], 10, 64)
		return n
	}
	for _, server := range []string{"redis", "valkey"} { // Valkey gives both versions
		if version := info[server+"_version"]; version != "" {
			r.ServerKnown, r.Server, r.Version = true, server, version
		}
	}
	if r.MemoryKnown = info["used_memory"] != ""; r.MemoryKnown {
		r.UsedMemory, r.MaxMemory, r.EvictionPolicy = number("used_memory"), number("maxmemory"), info["maxmemory_policy"]
	}
	if r.PersistenceKnown = info["aof_enabled"] != ""; r.PersistenceKnown {
		r.AOF = info["aof_enabled"] == "1"
		r.LastSave, r.RDBSaves = time.Unix(number("rdb_last_save_time"), 0), number("rdb_saves")
		r.PersistenceOK = info["aof_last_write_status"] != "err" && info["rdb_last_bgsave_status"] != "err"
	}
	if n.client.mode != modeCluster {
		r.MigrationsKnown = true
		return nil
	}

	// Only a node's own line shows its migrations, as [slot->-id] and [slot-<-id].
	self, err := n.self(ctx)
	r.MigrationsKnown = self.myself
	for _, entry := range self.slots {
		var slot int
		if _, err := fmt.Sscanf(entry, "[%d->-", &slot); err == nil {
			r.Migrating = append(r.Migrating, slot)
		} else if _, err := fmt.Sscanf(entry, "[%d-<-", &slot); err == nil {
			r.Importing = append(r.Importing, slot)
		}
	}
	return err
}

// info returns the fields of those sections of INFO that the server will give.
func (n *node) info(ctx context.Context, sections ...string) (map[string]string, error) {
	var commands [][]string
	for _, section := range sections {
		commands = append(commands, []string{"INFO", section})
	}
	replies, err := n.query(ctx, askAnyone, commands...)
	var text strings.Builder
	for _, reply := range replies {
		text.WriteString(reply.text + "\n")
	}
	return parseInfo(text.String()), err
}

func parseInfo(text string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}
