package fairshard

import (
	"context"
	"fmt"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// DefaultPlan names the plan from which every tenant, and every other plan, inherits. Tenantless jobs do not.
const DefaultPlan = ""

// Each of these is also an [ErrInvalid].
var (
	// ErrNoPlan means that a policy names a plan which does not exist.
	ErrNoPlan = shard.ErrNoPlan
	// ErrPlanInUse means that a plan was not deleted, because a tenant is on it.
	ErrPlanInUse = shard.ErrPlanInUse
)

// SetPlan adds or replaces one of up to 256 plans, and so changes all the tenants on it, however many. A plan has no
// Spread or Plan. It is refused if it would leave a spread tenant with a limit too small to slice.
func (q *Queue) SetPlan(ctx context.Context, name string, plan tenant.Policy) error {
	return q.control(ctx, fmt.Sprintf("set plan %.64q", name), func(ctx context.Context) error { return q.store.SetPlan(ctx, name, plan) })
}

// DeletePlan deletes a plan, if it exists. A named plan that a tenant is on is refused with [ErrPlanInUse].
func (q *Queue) DeletePlan(ctx context.Context, name string) error {
	return q.control(ctx, fmt.Sprintf("delete plan %.64q", name), func(ctx context.Context) error { return q.store.DeletePlan(ctx, name) })
}

// Plans returns the queue's plans by name, with [DefaultPlan] if that has been set.
func (q *Queue) Plans(ctx context.Context) (plans map[string]tenant.Policy, err error) {
	err = q.control(ctx, "read plans", func(ctx context.Context) error {
		plans, err = q.store.Plans(ctx)
		return err
	})
	return plans, err
}
