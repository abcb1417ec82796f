package shard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/tenant"
)

const (
	// never is NEVER of lua/lib/base.lua: the end of a pause that has none.
	never = 1 << 53

	// maxPasses is enough to take a tenant from spread to its home shard, or back.
	maxPasses   = 8
	tendTimeout = 5 * time.Second
)

var (
	settingsScript  = loadScript("settings")
	amendScript     = loadScript("amend")
	configureScript = loadScript("configure")
)

// settings are the controls that more than one shard needs. The hub has the reference, which changes only by
// compare-and-swap, and a shard takes a version whole unless it has a later one. So whoever finishes a change, and in
// whatever order, all shards end up the same. The controls of every other tenant are on its home shard alone.
type settings struct {
	version int64

	// Pause is when the queue's pause ends, in microseconds.
	Pause  int64                    `json:"pause,omitempty"`
	Plans  map[string]tenant.Policy `json:"plans,omitempty"`
	Spread []spreadTenant           `json:"spread,omitempty"`
}

func readSettings(r *reply) (*settings, error) {
	c := &settings{version: r.number(), Plans: map[string]tenant.Policy{}}
	if text := r.text(); text != "" {
		if err := json.Unmarshal([]byte(text), c); err != nil {
			return nil, fmt.Errorf("the queue's settings are damaged: %w", err)
		}
	}
	return c, nil
}

func (c *settings) encode() string {
	text, _ := json.Marshal(c) // Only a NaN could fail, and policies have been checked.
	return string(text)
}

// spread returns nil for a tenant whose controls are on its home shard.
func (c *settings) spread(name string) *spreadTenant {
	if i := slices.IndexFunc(c.Spread, func(t spreadTenant) bool { return string(t.Name) == name }); i >= 0 {
		return &c.Spread[i]
	}
	return nil
}

func (s *Store) settings(ctx context.Context) (*settings, error) {
	r, err := s.onHub(ctx, settingsScript, append(s.arguments(1), "0"), cluster.ConfirmOff)
	if err != nil {
		return nil, err
	}
	return readSettings(r)
}

// swap stores text, unless it is "", and when to tend the settings, if they are at the given version. Either way it
// returns them as they now are, confirmed.
func (s *Store) swap(ctx context.Context, version int64, text string, due int64) (c *settings, swapped bool, err error) {
	args := append(s.arguments(3), strconv.FormatInt(version, 10), text, strconv.FormatInt(due, 10))
	for {
		r, err := s.onHub(ctx, amendScript, args, s.config.Confirm)
		if err != nil {
			return nil, false, err
		}
		if !r.empty() {
			swapped = r.count() == 1
			c, err = readSettings(r)
			return c, swapped, err
		}
		if err := s.shards[0].restore(ctx); err != nil {
			return nil, false, err
		}
	}
}

// amend changes the settings, and takes them to every shard. It calls change again after each conflict, and writes
// nothing if that returns false. It returns settings that include the change.
func (s *Store) amend(ctx context.Context, change func(*settings) (bool, error)) (*settings, error) {
	c, err := s.settings(ctx)
	if err != nil {
		return nil, err
	}
	for swapped, first := false, true; !swapped; first = false {
		if changed, err := change(c); err != nil || !changed {
			return c, err
		}
		if c, swapped, err = s.swap(ctx, c.version, c.encode(), 0); err != nil && first {
			return nil, err
		} else if err != nil {
			return nil, unknown{err} // The conflict may have been with this same change, sent twice.
		}
	}
	if c, err = s.propagate(ctx, c); err != nil {
		return nil, unknown{fmt.Errorf("the change is stored, and consumers will take it to the shards that lack it: %w", err)}
	}
	return c, nil
}

// Tend finishes changes to the controls that are under way: one whose caller failed half way, or a switch of Spread
// that has to wait for jobs. With none, it is one cheap call. Any number of processes may call it at once.
func (s *Store) Tend(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tendTimeout)
	defer cancel()
	r, err := s.onHub(ctx, settingsScript, append(s.arguments(1), "1"), cluster.ConfirmOff)
	if err != nil || r.count() == 0 {
		return err
	}
	c, _, err := s.swap(ctx, -1, "", 0)
	if err == nil {
		_, err = s.propagate(ctx, c)
	}
	return err
}

// reissue has the settings taken to the shards again, for one that has lost its data.
func (s *Store) reissue(ctx context.Context) error {
	c, err := s.settings(ctx)
	if err == nil && c.version > 0 {
		_, _, err = s.swap(ctx, c.version, c.encode(), 0)
	}
	return err
}

// propagate takes confirmed settings to every shard, and moves spread tenants on as far as their jobs allow.
func (s *Store) propagate(ctx context.Context, c *settings) (*settings, error) {
	for pass := 0; ; pass++ {
		used := make([][]usage, len(s.shards))
		err := s.Each(ctx, func(ctx context.Context, sh *Shard) (err error) {
			used[sh.index], err = sh.configure(ctx, c)
			return err
		})
		if err != nil || pass == maxPasses {
			return c, err
		}
		before := c.encode()
		due := c.advance(used, s.Now().UnixMicro(), pass == 0)
		text := c.encode()
		if text == before {
			text = ""
		} else {
			due = 0
		}
		var swapped bool
		if c, swapped, err = s.swap(ctx, c.version, text, due); err != nil || swapped && text == "" {
			return c, err
		}
	}
}

// configure returns what each of the spread tenants has on the shard.
func (sh *Shard) configure(ctx context.Context, c *settings) ([]usage, error) {
	var plans, names, policies, pausing, pauses []string
	for _, name := range slices.Sorted(maps.Keys(c.Plans)) {
		if text := encodePolicy(c.Plans[name], atHome, nil); text != "" {
			plans = append(plans, name, text)
		}
	}
	for _, t := range c.Spread {
		policy, pause := t.on(sh.index, len(sh.store.shards), c.Plans)
		names, policies = append(names, string(t.Name)), append(policies, policy)
		if !t.PauseAtHome {
			pausing, pauses = append(pausing, string(t.Name)), append(pauses, encodePause(pause))
		}
	}
	args := sh.store.arguments(7 + len(plans) + 4*len(names))
	args.number(c.version)
	args.number(c.Pause)
	for _, list := range [][]string{plans, names, policies, pausing, pauses} {
		args.list(list)
	}
	r, err := sh.write(ctx, configureScript, args)
	if err != nil {
		return nil, err
	}
	used := make([]usage, len(names))
	for i := range used {
		used[i] = usage{waiting: r.number(), running: r.number(), backlog: r.number(), dead: r.number(), pause: r.number()}
	}
	return used, nil
}
