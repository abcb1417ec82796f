package shard

import (
	"context"
	"slices"
	"strings"

	"github.com/fairshard/fairshard/cluster"
)

var permitsScript = loadScript("permits")

// needed has one well-formed use of each command that a script calls, or that running one takes. K stands for a key.
var needed = []string{
	"BLMOVE K K RIGHT LEFT 1", "EVAL 0 0", "EVALSHA 0 0", "WAIT 0 0", "TIME", "SCAN 0",
	"DEL K", "UNLINK K", "EXISTS K", "TYPE K", "EXPIRE K 1", "PEXPIRE K 1", "PERSIST K", "PTTL K",
	"GET K", "GETRANGE K 0 0", "MGET K", "MSETNX K 0", "SET K 0", "SETNX K 0",
	"HDEL K 0", "HEXISTS K 0", "HGET K 0", "HGETALL K", "HLEN K", "HMGET K 0", "HSCAN K 0", "HSET K 0 0", "HSETNX K 0 0",
	"LINDEX K 0", "LLEN K", "LPOP K", "LPUSH K 0", "LRANGE K 0 0", "LREM K 0 0", "LTRIM K 0 0", "RPOP K", "RPUSH K 0",
	"SADD K 0", "SISMEMBER K 0", "SMEMBERS K", "SREM K 0",
	"ZADD K 0 0", "ZCARD K", "ZCOUNT K 0 0", "ZMSCORE K 0", "ZPOPMIN K", "ZRANGE K 0 0", "ZRANGEBYLEX K - +",
	"ZRANGEBYSCORE K 0 0", "ZRANK K 0", "ZREM K 0", "ZREMRANGEBYRANK K 0 0", "ZSCAN K 0", "ZSCORE K 0",
}

// Denied returns the commands that fairshard needs, and that this user may not run on the keys that start with home,
// on the node that serves them. known is false if the server cannot say.
func Denied(ctx context.Context, client *cluster.Client, home string) (commands []string, known bool, err error) {
	result, err := client.Retry(ctx, cluster.Call{Script: permitsScript, Keys: scriptKeys(home), Args: slices.Concat([]string{""}, needed)})
	if err != nil || len(result.Values) == 0 {
		return nil, false, err
	}
	for _, use := range result.Values[1:] {
		command, _, _ := strings.Cut(use, " ")
		commands = append(commands, command)
	}
	return commands, true, nil
}

// ProbePrefixes returns, by address, a key prefix such as the queue's shards have for each primary. None is in one of
// the slots to avoid.
func ProbePrefixes(topology cluster.Topology, prefix, queue string, avoid []int) map[string]string {
	homes := map[string]string{}
	for index := 0; index < MaxShards && len(homes) < len(topology.Primaries); index++ {
		keys := shardKeys(prefix, queue, index)
		if addr := topology.NodeFor(keys.Ready).Addr; addr != "" && homes[addr] == "" && !slices.Contains(avoid, cluster.Slot(keys.Ready)) {
			homes[addr] = keys.Prefix
		}
	}
	return homes
}
