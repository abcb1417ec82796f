package tenant_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fairshard/fairshard/tenant"
)

// A change to any of these would strand stored jobs.
func TestShardNeverChanges(t *testing.T) {
	for name, want := range map[string][]int{
		"": {0, 1, 7, 7, 332}, "acme": {0, 0, 0, 0, 974}, "tenant-42": {0, 0, 8, 8, 422}, "\xff{é}": {0, 0, 7, 7, 7},
		strings.Repeat("x", 256): {0, 1, 14, 14, 151},
	} {
		var got []int
		for _, shards := range []int{1, 2, 16, 17, 1024} {
			got = append(got, tenant.Shard(name, shards))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%.20q lives on %v, not %v", name, got, want)
		}
	}
}

func TestShardIsEvenAndMovesTenantsOnlyToANewShard(t *testing.T) {
	const perShard = 2000
	for _, shards := range []int{2, 16, 23} {
		counts := make([]int, shards)
		for i := range shards * perShard {
			name := fmt.Sprint("tenant-", i)
			home := tenant.Shard(name, shards)
			counts[home]++
			if next := tenant.Shard(name, shards+1); next != home && next != shards {
				t.Fatalf("with one more than %d shards, %s moves from %d to %d", shards, name, home, next)
			}
		}
		if slices.Min(counts) < perShard*0.92 || slices.Max(counts) > perShard*1.08 {
			t.Errorf("%d shards have %v tenants", shards, counts)
		}
	}
}

func TestNameMayBeAnyBytesUpToTheLimit(t *testing.T) {
	name := strings.Repeat("\xff", tenant.MaxNameLength)
	if err := tenant.CheckName(name); err != nil {
		t.Error(err)
	}
	if err := tenant.CheckName(name + "x"); !errors.Is(err, tenant.ErrInvalid) {
		t.Errorf("a name over the limit gave %v", err)
	}
}
