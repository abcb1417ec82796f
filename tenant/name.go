package tenant

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
)

// MaxNameLength is the most bytes in a tenant's name. Any bytes are allowed, and "" is the tenant of tenantless jobs.
const MaxNameLength = 256

// ErrInvalid is matched by every error that refuses a name, an option, a policy or a job for what it contains.
var ErrInvalid = errors.New("invalid input")

// CheckName returns an [ErrInvalid] if name is too long for a tenant.
func CheckName(name string) error {
	if len(name) > MaxNameLength {
		return fmt.Errorf("%w: tenant name %.32q… is %d bytes, over the limit of %d", ErrInvalid, name, len(name), MaxNameLength)
	}
	return nil
}

// Shard returns the shard, from 0 to shards-1, on which name lives: jump consistent hashing over xxhash.
func Shard(name string, shards int) int {
	state := xxhash.Sum64String(name)
	shard := 0
	for next := 0; next < shards; {
		shard = next
		state = state*2862933555777941757 + 1
		next = int(float64(shard+1) * (float64(1<<31) / float64(state>>33+1)))
	}
	return shard
}
