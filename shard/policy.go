package shard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/tenant"
)

// maxCallTenants keeps control.lua to a few milliseconds when every tenant has jobs.
const maxCallTenants = 128

var controlScript = loadScript("control")

// encodePolicy returns the form that lua/lib/policy.lua reads, or "" if there is nothing to store.
func encodePolicy(p tenant.Policy, place placement, part *tenant.Policy) string {
	if p == (tenant.Policy{}) && part == nil {
		return ""
	}
	numbers := func(p tenant.Policy) string {
		return fmt.Sprintf("%d,%d,%g,%d,%d", p.Weight, p.MaxConcurrency, p.Rate, p.Burst, p.MaxBacklog)
	}
	plan, _ := json.Marshal(p.Plan) // A string cannot fail.
	if part == nil {
		return fmt.Sprintf("[%s,%d,%s]", numbers(p), place, plan)
	}
	return fmt.Sprintf("[%s,%d,%s,[%s]]", numbers(p), place, plan, numbers(*part))
}

func decodePolicy(text string) (p tenant.Policy, err error) {
	if text == "" {
		return p, nil
	}
	var place placement
	fields := [...]any{&p.Weight, &p.MaxConcurrency, &p.Rate, &p.Burst, &p.MaxBacklog, &place, &p.Plan}
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return p, fmt.Errorf("a stored policy is damaged: %w", err)
	}
	p.Spread = place == spreadOut
	return p, nil
}

// SetPolicies replaces tenants' own policies. A zero policy deletes one. If any is invalid, none is stored.
func (s *Store) SetPolicies(ctx context.Context, policies map[string]tenant.Policy) error {
	values, plans := make(map[string]string, len(policies)), map[string]bool{}
	for name, policy := range policies {
		if err := tenant.CheckName(name); err != nil {
			return err
		}
		if err := policy.Check(); err != nil {
			return blame(err, name, len(policies))
		}
		values[name], plans[policy.Plan] = encodePolicy(policy, atHome, nil), true
	}
	return s.control(ctx, "policy", values, func(c *settings, names []string) error {
		for plan := range plans {
			if _, exists := c.Plans[plan]; !exists && plan != "" {
				return fmt.Errorf("%w: %w %q; set the plan first", tenant.ErrInvalid, ErrNoPlan, plan)
			}
		}
		for _, name := range names {
			if len(c.Spread) > maxSpread+1 {
				break // The check below refuses it.
			}
			c.enlist(name, len(s.shards)).setPolicy(policies[name])
		}
		return c.check(len(s.shards))
	}, func(name string) bool { return policies[name].Spread })
}

// blame names the tenant if the caller could not tell which of its policies is at fault.
func blame(err error, name string, policies int) error {
	if policies == 1 {
		return err
	}
	return fmt.Errorf("tenant %.64q: %w", name, err)
}

// control stores a value for each tenant on its home shard, and uses up values. Tenants that are in the settings, or
// for which spreads is true, are instead given to change, which is called even if there are none.
func (s *Store) control(ctx context.Context, subject string, values map[string]string,
	change func(c *settings, names []string) error, spreads func(name string) bool,
) error {
	total, refused := len(values), int64(-1)
	for len(values) > 0 {
		var shared []string
		c, err := s.amend(ctx, func(c *settings) (bool, error) {
			listed := map[string]bool{"": true}
			for _, t := range c.Spread {
				listed[string(t.Name)] = true
			}
			shared = shared[:0]
			for name := range values {
				if listed[name] || spreads(name) {
					shared = append(shared, name)
				}
			}
			// Only a hub that has lost its data stays behind a shard. A new version overtakes that shard's.
			return len(shared) > 0 || c.version == refused, change(c, shared)
		})
		if err == nil {
			for _, name := range shared {
				delete(values, name)
			}
			refused, err = c.version, s.controlAtHome(ctx, c, subject, values)
		}
		if err != nil && len(values) < total {
			return unknown{fmt.Errorf("%d of %d tenants may be left: %w", len(values), total, err)}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// controlAtHome deletes from values those that it stores. It leaves tenants that have been spread meanwhile.
func (s *Store) controlAtHome(ctx context.Context, c *settings, subject string, values map[string]string) error {
	byShard, stored := make([][]string, len(s.shards)), make([]int, len(s.shards))
	for name := range values {
		if c.spread(name) == nil {
			home := s.Home(name).index
			byShard[home] = append(byShard[home], name)
		}
	}
	var doubted atomic.Bool
	err := s.Each(ctx, func(ctx context.Context, sh *Shard) error {
		for names := range slices.Chunk(byShard[sh.index], maxCallTenants) {
			done, err := sh.control(ctx, c, subject, names, values)
			if errors.Is(err, cluster.ErrUnknown) {
				doubted.Store(true)
			}
			if !done {
				return err
			}
			stored[sh.index] += len(names)
		}
		return nil
	})
	for index, names := range byShard {
		for _, name := range names[:stored[index]] {
			delete(values, name)
		}
	}
	if err != nil && doubted.Load() {
		return unknown{err}
	}
	return err
}

// control reports false if the shard has later settings than c, by which the tenants may be spread.
func (sh *Shard) control(ctx context.Context, c *settings, subject string, names []string, values map[string]string) (bool, error) {
	args := sh.store.arguments(4 + 2*len(names))
	args.number(c.version)
	args.text(subject)
	args.list(names)
	args.count(len(names))
	for _, name := range names {
		args.text(values[name])
	}
	for {
		r, err := sh.write(ctx, controlScript, args)
		if err != nil {
			return false, err
		}
		if version := r.number(); version >= c.version {
			return version == c.version, nil
		}
		// The shard may lack a plan that these tenants are on.
		if _, err := sh.configure(ctx, c); err != nil {
			return false, err
		}
	}
}
