package harness

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Info holds the fields of an INFO reply.
type Info map[string]string

func parseInfo(text string) Info {
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info
}

func (i Info) primary() bool          { return i["role"] == "master" }
func (i Info) linked() bool           { return i["master_link_status"] == "up" }
func (i Info) replicaOf(n *Node) bool { return i["master_port"] == strconv.Itoa(n.Port) }

// syncing reports whether the node is at either end of a replication link that does not yet carry writes.
func (i Info) syncing() bool {
	for _, value := range i {
		if strings.Contains(value, ",state=") && !strings.Contains(value, ",state=online") {
			return true
		}
	}
	return !i.primary() && !i.linked()
}

// Info returns one section of the node's INFO.
func (n *Node) Info(ctx context.Context, section string) (Info, error) {
	text, err := n.Client.Info(ctx, section).Result()
	return parseInfo(text), err
}

// Sum adds up numeric fields of an INFO section over the nodes that are up, replicas included.
func (s *Servers) Sum(ctx context.Context, section string, fields ...string) (sum float64, err error) {
	err = s.Each(func(n *Node) error {
		info, err := n.Info(ctx, section)
		if err != nil {
			return err
		}
		for _, field := range fields {
			value, err := strconv.ParseFloat(info[field], 64)
			if err != nil {
				return err
			}
			sum += value
		}
		return nil
	})
	return sum, err
}

// CPU returns the processor time that the nodes have used since they started.
func (s *Servers) CPU(ctx context.Context) (time.Duration, error) {
	seconds, err := s.Sum(ctx, "cpu", "used_cpu_sys", "used_cpu_user")
	return time.Duration(seconds * float64(time.Second)), err
}

// Memory returns the bytes that the nodes have allocated.
func (s *Servers) Memory(ctx context.Context) (int64, error) {
	bytes, err := s.Sum(ctx, "memory", "used_memory")
	return int64(bytes), err
}

// Version returns the servers' name and version, such as "Valkey 8.0.1".
func (s *Servers) Version(ctx context.Context) (string, error) {
	info, err := s.present()[0].Info(ctx, "server")
	if version, ok := info["valkey_version"]; ok {
		return "Valkey " + version, err
	}
	return "Redis " + info["redis_version"], err
}

// ResetSlowLog empties the nodes' slow logs, and has them record commands that take longer than threshold.
func (s *Servers) ResetSlowLog(ctx context.Context, threshold time.Duration) error {
	return s.Each(func(n *Node) error {
		return cmp.Or(
			n.Client.Do(ctx, "CONFIG", "SET", "slowlog-log-slower-than", threshold.Microseconds(), "slowlog-max-len", 10000).Err(),
			n.Client.Do(ctx, "SLOWLOG", "RESET").Err())
	})
}

// SlowLog returns the nodes' slow commands, slowest first.
func (s *Servers) SlowLog(ctx context.Context) (entries []redis.SlowLog, err error) {
	err = s.Each(func(n *Node) error {
		slow, err := n.Client.SlowLogGet(ctx, -1).Result()
		entries = append(entries, slow...)
		return err
	})
	slices.SortFunc(entries, func(a, b redis.SlowLog) int { return cmp.Compare(b.Duration, a.Duration) })
	return entries, err
}
