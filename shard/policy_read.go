package shard

import (
	"context"
	"iter"
	"strings"

	"github.com/fairshard/fairshard/tenant"
)

var policiesScript = loadScript("policies")

// Controls is all that has been set for one tenant.
type Controls struct {
	// Policy is the tenant's own, which is zero if it has none. Effective has what it inherits filled in.
	Policy    tenant.Policy `json:"policy"`
	Effective tenant.Policy `json:"effective"`
	// Pause is the tenant's, and QueuePause the whole queue's. Either stops its jobs.
	Pause      Pause `json:"pause"`
	QueuePause Pause `json:"queue_pause"`
	// Gathering says that Spread has been turned off, and jobs are left on other shards than the tenant's home.
	Gathering bool `json:"gathering"`
}

// TenantPolicy is a tenant and its own policy.
type TenantPolicy struct {
	Tenant string `json:"tenant"`
	tenant.Policy
}

// Controls reads a tenant's controls.
func (s *Store) Controls(ctx context.Context, name string) (Controls, error) {
	if err := tenant.CheckName(name); err != nil {
		return Controls{}, err
	}
	c, err := s.settings(ctx)
	if err != nil {
		return Controls{}, err
	}
	r, err := s.Home(name).visit(ctx, policiesScript, append(s.arguments(2), "one", name))
	if err != nil {
		return Controls{}, err
	}
	own, err := decodePolicy(r.text())
	controls := Controls{Policy: own, Pause: s.pause(r.number()), QueuePause: s.pause(c.Pause)}
	if t := c.spread(name); t != nil {
		controls.Policy, controls.Gathering = t.Policy, name != "" && !t.Policy.Spread
		if !t.PauseAtHome {
			controls.Pause = s.pause(t.Pause)
		}
	}
	controls.Effective = controls.Policy.Effective(name, c.Plans)
	return controls, err
}

// Policies yields each tenant that has a policy of its own, once and in no order, reading a page at a time. An error
// ends it. Each read has the context that bound makes for it.
func (s *Store) Policies(bound func() (context.Context, context.CancelFunc)) iter.Seq2[TenantPolicy, error] {
	return func(yield func(TenantPolicy, error) bool) {
		ctx, cancel := bound()
		c, err := s.settings(ctx)
		cancel()
		if err != nil {
			yield(TenantPolicy{}, err)
			return
		}
		for _, t := range c.Spread {
			if t.Policy != (tenant.Policy{}) && !yield(TenantPolicy{string(t.Name), t.Policy}, nil) {
				return
			}
		}
		for _, sh := range s.shards {
			if !sh.yieldPolicies(bound, c, yield) {
				return
			}
		}
	}
}

func (sh *Shard) yieldPolicies(bound func() (context.Context, context.CancelFunc), c *settings, yield func(TenantPolicy, error) bool) bool {
	seen := map[string]bool{} // HSCAN may repeat itself.
	for _, t := range c.Spread {
		seen[string(t.Name)] = true
	}
	for cursor, first := "0", true; first || cursor != "0"; first = false {
		ctx, cancel := bound()
		r, err := sh.visit(ctx, policiesScript, append(sh.store.arguments(2), "page", cursor))
		cancel()
		if err != nil {
			yield(TenantPolicy{}, err)
			return false
		}
		for cursor = r.text(); !r.empty(); {
			name, text := strings.Clone(r.text()), r.text()
			if seen[name] || sh.store.Home(name) != sh {
				continue
			}
			seen[name] = true
			if policy, err := decodePolicy(text); !yield(TenantPolicy{name, policy}, err) || err != nil {
				return false
			}
		}
	}
	return true
}
