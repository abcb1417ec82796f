package shard

import (
	"context"
	"errors"
	"fmt"

	"github.com/fairshard/fairshard/tenant"
)

// maxPlans bounds the settings, which every shard takes in one script.
const maxPlans = 256

var (
	// ErrNoPlan means that a policy names a plan which does not exist.
	ErrNoPlan = errors.New("there is no plan")
	// ErrPlanInUse means that a plan was not deleted, because a tenant is on it.
	ErrPlanInUse = errors.New("the plan is in use")
)

// Plans returns the queue's plans. The default plan, if there is one, is named "".
func (s *Store) Plans(ctx context.Context) (map[string]tenant.Policy, error) {
	c, err := s.settings(ctx)
	if err != nil {
		return nil, err
	}
	return c.Plans, nil
}

// SetPlan adds or replaces a plan. Its cost does not depend on how many tenants are on it.
func (s *Store) SetPlan(ctx context.Context, name string, plan tenant.Policy) error {
	if err := tenant.CheckPlan(name, plan); err != nil {
		return err
	}
	_, err := s.amend(ctx, func(c *settings) (bool, error) {
		if c.Plans[name] = plan; len(c.Plans) > maxPlans {
			return false, fmt.Errorf("%w: a queue can have %d plans; delete one, or give tenants policies of their own", tenant.ErrInvalid, maxPlans)
		}
		return true, c.check(len(s.shards))
	})
	return err
}

// DeletePlan deletes a plan, if it exists. It reads every policy, and refuses a named plan that a tenant is on.
func (s *Store) DeletePlan(ctx context.Context, name string) error {
	if err := s.checkUnused(ctx, name); err != nil {
		return err
	}
	var deleted *tenant.Policy
	_, err := s.amend(ctx, func(c *settings) (bool, error) {
		if plan, exists := c.Plans[name]; exists {
			deleted = &plan
		}
		delete(c.Plans, name)
		return true, c.check(len(s.shards))
	})
	if err != nil || deleted == nil {
		return err
	}
	// A tenant that joined during the first reading would be left with no limits. None can join now.
	inUse := s.checkUnused(ctx, name)
	if errors.Is(inUse, ErrPlanInUse) {
		_, err = s.amend(ctx, func(c *settings) (bool, error) {
			if _, exists := c.Plans[name]; exists {
				return false, nil
			}
			c.Plans[name] = *deleted
			return true, c.check(len(s.shards))
		})
	} else {
		err = inUse
	}
	if err != nil {
		return unknown{fmt.Errorf("the plan is deleted, and a tenant may have just joined it: %w", err)}
	}
	return inUse
}

func (s *Store) checkUnused(ctx context.Context, plan string) error {
	if plan == "" {
		return nil
	}
	for each, err := range s.Policies(func() (context.Context, context.CancelFunc) { return context.WithCancel(ctx) }) {
		if err != nil {
			return err
		}
		if each.Plan == plan {
			return fmt.Errorf("%w: %w by tenant %.64q; move its tenants to another plan first", tenant.ErrInvalid, ErrPlanInUse, each.Tenant)
		}
	}
	return nil
}
