package format_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/integration/harness"
)

var writeFlag = flag.String("write", "", "write a data set of the current format to `file`")

// A data set is JSON Lines: for each key, the command that makes it again, with each word quoted as in Go. Expiries
// are left out.

func restore(t *testing.T, rdb redis.UniversalClient, file string) {
	t.Helper()
	text, err := os.ReadFile(file)
	harness.Must(t, err)
	for line := range bytes.Lines(text) {
		var words []string
		harness.Must(t, json.Unmarshal(line, &words))
		command := make([]any, len(words))
		for i, word := range words {
			command[i], err = strconv.Unquote(`"` + word + `"`)
			harness.Must(t, err)
		}
		harness.Must(t, rdb.Do(t.Context(), command...).Err())
	}
}

func dump(t *testing.T, rdb redis.UniversalClient, file string) {
	t.Helper()
	var mu sync.Mutex
	var keys []string
	cluster, _ := rdb.(*redis.ClusterClient)
	harness.Must(t, cluster.ForEachMaster(t.Context(), func(ctx context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		some, err := node.Keys(ctx, "*").Result()
		keys = append(keys, some...)
		return err
	}))
	slices.Sort(keys)

	var out bytes.Buffer
	for _, key := range keys {
		words := commandFor(t.Context(), rdb, key)
		for i, word := range words {
			quoted := strconv.QuoteToASCII(word)
			words[i] = quoted[1 : len(quoted)-1]
		}
		if len(words) > 0 {
			harness.Must(t, json.NewEncoder(&out).Encode(words))
		}
	}
	harness.Must(t, os.WriteFile(file, out.Bytes(), 0o600))
}

// commandFor returns nil for a key that is about to expire.
func commandFor(ctx context.Context, rdb redis.UniversalClient, key string) (words []string) {
	if left := rdb.TTL(ctx, key).Val(); left >= 0 && left < time.Hour {
		return nil
	}
	switch rdb.Type(ctx, key).Val() {
	case "string":
		words = []string{"SET", key, rdb.Get(ctx, key).Val()}
	case "list":
		words = append([]string{"RPUSH", key}, rdb.LRange(ctx, key, 0, -1).Val()...)
	case "set":
		words = append([]string{"SADD", key}, rdb.SMembers(ctx, key).Val()...)
	case "hash":
		words = []string{"HSET", key}
		for field, value := range rdb.HGetAll(ctx, key).Val() {
			words = append(words, field, value)
		}
	case "zset":
		words = []string{"ZADD", key}
		for _, z := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
			member, _ := z.Member.(string)
			words = append(words, strconv.FormatFloat(z.Score, 'f', -1, 64), member)
		}
	}
	return words
}
