package fairshard

import (
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// router chooses each job's shard. It learns which tenants are spread from the shards that turn their jobs away.
type router struct {
	shards   int
	learning sync.Mutex
	// stripes has a counter for each tenant that is believed to be spread. The map is replaced, never changed.
	stripes atomic.Pointer[map[string]*atomic.Uint64]
}

func newRouter(shards int) *router {
	r := &router{shards: shards}
	r.stripes.Store(&map[string]*atomic.Uint64{"": newStripe()})
	return r
}

// newStripe starts at random, or short-lived producers would all fill the first shards.
func newStripe() *atomic.Uint64 {
	stripe := new(atomic.Uint64)
	stripe.Store(rand.Uint64N(1 << 32)) //nolint:gosec // It only balances load.
	return stripe
}

// route returns a job's shard, and records why in its item. A tenant's home takes any job as a last resort.
func (r *router) route(job *Job, item *shard.Item, lastResort bool) int {
	label := cmp.Or(job.Key, job.ID, job.Batch)
	item.Route, item.Err = shard.Pinned, nil
	if label != "" || lastResort {
		return tenant.Shard(cmp.Or(job.Tenant, label), r.shards)
	}
	if stripe := (*r.stripes.Load())[job.Tenant]; stripe != nil {
		item.Route = shard.ToAny
		return int(stripe.Add(1) % uint64(r.shards))
	}
	item.Route = shard.ToHome
	return tenant.Shard(job.Tenant, r.shards)
}

// misrouted reports whether the shard turned the job away for its route, and if so, learns the other.
func (r *router) misrouted(job *Job, item *shard.Item) bool {
	if item.Err == nil || !errors.Is(item.Err, shard.ErrMisrouted) {
		return false
	}
	r.learning.Lock()
	defer r.learning.Unlock()
	stripes, spread := *r.stripes.Load(), item.Route == shard.ToHome
	if spread != (stripes[job.Tenant] != nil) {
		stripes = maps.Clone(stripes)
		if delete(stripes, job.Tenant); spread {
			stripes[strings.Clone(job.Tenant)] = newStripe()
		}
		r.stripes.Store(&stripes)
	}
	return true
}
