package shard

import (
	"fmt"
	"slices"
	"time"

	"github.com/fairshard/fairshard/tenant"
)

// maxSpread bounds the settings, which every shard takes in one script.
const maxSpread = 256

// idleTending is how often to look whether a tenant's last jobs on other shards are gone, if none waits for that.
const idleTending = 30 * time.Second

// placement is as in lua/lib/policy.lua.
type placement int

const (
	atHome placement = iota
	spreadOut
	gathering
)

// spreadTenant is a tenant that may have jobs away from its home shard: it is spread, or was, and some are left.
//
// Its concurrency and rate are divided between the shards that hold them, and change hands in two steps. First each
// shard has the lesser of its old slice and its new one. Only when none runs more than its new slice do they grow.
// Slices that change hands are also what lets jobs come home under a limit too small to give each shard some.
type spreadTenant struct {
	Name   []byte        `json:"name"` // JSON would change a string that is not UTF-8
	Policy tenant.Policy `json:"policy"`
	Pause  int64         `json:"pause,omitempty"`
	// PauseAtHome says that Pause has yet to be read from the home shard.
	PauseAtHome bool `json:"pause_at_home,omitempty"`

	// From and To are the old and the new holders. Nil is every shard.
	From []int `json:"from,omitempty"`
	To   []int `json:"to,omitempty"`

	// Switching says that Spread has changed, and the shards that took jobs before may not know yet.
	Switching bool `json:"switching,omitempty"`
	// Reserved is the part of MaxBacklog used by jobs that are where the present slices would not put them.
	Reserved int64 `json:"reserved,omitempty"`
	// Leaving says that the controls are going back to the home shard, after which the hub forgets the tenant.
	Leaving bool `json:"leaving,omitempty"`
}

// usage is what a tenant has on one shard.
type usage struct{ waiting, running, backlog, dead, pause int64 }

// enlist returns the tenant's entry, adding one if need be. That ends the use of pointers to other entries.
func (c *settings) enlist(name string, shards int) *spreadTenant {
	t := c.spread(name)
	if t == nil {
		c.Spread = append(c.Spread, spreadTenant{Name: []byte(name)})
		if t = &c.Spread[len(c.Spread)-1]; name != "" {
			home := []int{tenant.Shard(name, shards)}
			t.From, t.To, t.PauseAtHome = home, home, true
		}
	}
	t.Leaving = false
	return t
}

func (t *spreadTenant) setPolicy(policy tenant.Policy) {
	t.Switching = t.Switching || len(t.Name) > 0 && policy.Spread != t.Policy.Spread
	t.Policy = policy
}

// check refuses settings under which some shard could not serve a spread tenant.
func (c *settings) check(shards int) error {
	named := 0
	for _, t := range c.Spread {
		if err := t.effective(c.Plans).CheckSlices(shards); err != nil {
			return fmt.Errorf("spread tenant %.64q: %w", t.Name, err)
		}
		named += min(len(t.Name), 1)
	}
	if named > maxSpread {
		return fmt.Errorf("%w: a queue can have %d spread tenants, counting those whose jobs are still coming home; turn Spread off for another", tenant.ErrInvalid, maxSpread)
	}
	return nil
}

func (t *spreadTenant) effective(plans map[string]tenant.Policy) tenant.Policy {
	return t.Policy.Effective(string(t.Name), plans)
}

// on returns what a shard is to store: the tenant's policy, and when its pause ends.
func (t *spreadTenant) on(index, shards int, plans map[string]tenant.Policy) (string, int64) {
	home := index == tenant.Shard(string(t.Name), shards)
	switch {
	case t.Leaving && home:
		return encodePolicy(t.Policy, atHome, nil), t.Pause
	case t.Leaving:
		return "", 0
	}
	limits, place := t.effective(plans), gathering
	if limits.Spread && (home || !t.Switching) {
		place = spreadOut
	}
	part := t.allot(limits, index, shards)
	return encodePolicy(t.Policy, place, &part), t.Pause
}

// allot returns a shard's part of the limits. In it, a limit of 0 allows nothing.
func (t *spreadTenant) allot(limits tenant.Policy, index, shards int) tenant.Policy {
	from, to := share(limits, t.From, index, shards), share(limits, t.To, index, shards)
	part := from
	part.Rate, part.Burst = min(from.Rate, to.Rate), min(from.Burst, to.Burst)
	if to.MaxConcurrency != tenant.Unlimited && (from.MaxConcurrency == tenant.Unlimited || to.MaxConcurrency < from.MaxConcurrency) {
		part.MaxConcurrency = to.MaxConcurrency
	}
	if limits.MaxBacklog > 0 {
		part.MaxBacklog = max(0, limits.MaxBacklog-t.Reserved)
		if limits.Spread || t.Switching {
			part.MaxBacklog = tenant.Slice(part.MaxBacklog, index, shards)
		}
	}
	return part
}

// share returns the limits with a shard's slice of the concurrency and the rate.
func share(limits tenant.Policy, holders []int, index, shards int) tenant.Policy {
	rank, parts := index, shards
	if holders != nil {
		rank, parts = slices.Index(holders, index), len(holders)
	}
	switch {
	case rank < 0 && throttled(limits):
		limits.MaxConcurrency = 0
	case limits.MaxConcurrency > 0:
		limits.MaxConcurrency = int(tenant.Slice(int64(limits.MaxConcurrency), rank, parts))
	}
	if limits.Rate > 0 {
		limits.Rate /= float64(parts)
	}
	if limits.Burst > 0 {
		limits.Burst = int(max(1, tenant.Slice(int64(limits.Burst), rank, parts)))
	}
	return limits
}

func throttled(limits tenant.Policy) bool { return limits.MaxConcurrency > 0 || limits.Rate > 0 }

// advance takes each spread tenant one step, given its usage by shard under these settings. It returns when to look
// again if nothing has changed. Unless recount is set, it leaves a reserve that has merely shrunk.
func (c *settings) advance(byShard [][]usage, now int64, recount bool) (due int64) {
	due = never
	var kept []spreadTenant
	for i, t := range c.Spread {
		if t.Leaving {
			continue
		}
		used := make([]usage, len(byShard))
		for index := range used {
			used[index] = byShard[index][i]
		}
		due = min(due, t.advance(t.effective(c.Plans), used, now, recount))
		kept = append(kept, t)
	}
	c.Spread = kept
	return due
}

func (t *spreadTenant) advance(limits tenant.Policy, used []usage, now int64, recount bool) (due int64) {
	if len(t.Name) == 0 {
		if t.Policy != (tenant.Policy{}) {
			return never
		}
		t.Leaving = t.Pause <= now
		return t.Pause
	}
	home := tenant.Shard(string(t.Name), len(used))
	if t.PauseAtHome {
		t.Pause, t.PauseAtHome = used[home].pause, false
	}
	if t.Switching || recount && (t.Reserved > 0 || !limits.Spread) {
		t.Reserved, t.Switching = misplaced(limits, used, home), false
	}
	if !slices.Equal(t.From, t.To) && t.fits(limits, used) {
		t.From = t.To
	}
	if slices.Equal(t.From, t.To) {
		t.To = holders(limits, used, home)
	}

	var away int64
	for index, u := range used {
		if index != home {
			away += u.backlog + u.running + u.dead
		}
	}
	steady := slices.Equal(t.From, t.To)
	t.Leaving = !limits.Spread && steady && away == 0
	switch {
	case !steady || t.Reserved > 0:
		return now
	case limits.Spread:
		return never
	case throttled(limits) || len(t.To) > 1:
		return now
	}
	return now + idleTending.Microseconds()
}

// fits reports whether no shard runs more than the new holders' slices allow.
func (t *spreadTenant) fits(limits tenant.Policy, used []usage) bool {
	for index, u := range used {
		if limits.MaxConcurrency > 0 && u.running > int64(share(limits, t.To, index, len(used)).MaxConcurrency) {
			return false
		}
	}
	return true
}

// holders returns the shards that should share the limits. If they cannot all have some, home goes last, as only
// its work has no end.
func holders(limits tenant.Policy, used []usage, home int) []int {
	if limits.Spread {
		return nil
	}
	var busy []int
	for index, u := range used {
		if index != home && u.waiting+u.running > 0 {
			busy = append(busy, index)
		}
	}
	if busy = append(busy, home); limits.MaxConcurrency > 0 {
		return busy[:min(len(busy), limits.MaxConcurrency)]
	}
	return busy
}

// misplaced counts the backlog of the shards that have more than they would now accept.
func misplaced(limits tenant.Policy, used []usage, home int) (count int64) {
	if limits.MaxBacklog <= 0 || len(used) == 1 {
		return 0
	}
	for index, u := range used {
		if limits.Spread && u.backlog > tenant.Slice(limits.MaxBacklog, index, len(used)) || !limits.Spread && index != home {
			count += u.backlog
		}
	}
	return count
}
