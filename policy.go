package fairshard

import (
	"context"
	"fmt"
	"iter"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// Controls is all that has been set for one tenant: its own Policy, the Effective one, its Pause and the QueuePause.
// Gathering says that Spread has been turned off, and that jobs are left away from its home shard.
type Controls = shard.Controls

// TenantPolicy is a Tenant's name, with its own [tenant.Policy] embedded.
type TenantPolicy = shard.TenantPolicy

// SetPolicy replaces a tenant's own policy, for the jobs that it has and those to come. Fields that are zero inherit
// from its plan and then from the default plan. Jobs that are running go on, and a pause stays as it is.
//
// It works when Redis is full, as do all the controls. After an [ErrUnknown], any of them is safe to repeat.
func (q *Queue) SetPolicy(ctx context.Context, name string, policy tenant.Policy) error {
	return q.control(ctx, fmt.Sprintf("set policy of %.64q", name), func(ctx context.Context) error {
		return q.store.SetPolicies(ctx, map[string]tenant.Policy{name: policy})
	})
}

// SetPolicies is [Queue.SetPolicy] for any number of tenants. If one policy is invalid, none is stored. It is not
// otherwise atomic.
func (q *Queue) SetPolicies(ctx context.Context, policies map[string]tenant.Policy) error {
	return q.control(ctx, "set policies", func(ctx context.Context) error { return q.store.SetPolicies(ctx, policies) })
}

// DeletePolicy returns a tenant to the default plan. It is the same as setting the zero policy.
func (q *Queue) DeletePolicy(ctx context.Context, name string) error {
	return q.SetPolicy(ctx, name, tenant.Policy{})
}

// Controls reads a tenant's own and effective policies, and its pauses. The tenant need not have any.
func (q *Queue) Controls(ctx context.Context, name string) (controls Controls, err error) {
	err = q.control(ctx, fmt.Sprintf("read controls of %.64q", name), func(ctx context.Context) error {
		controls, err = q.store.Controls(ctx, name)
		return err
	})
	return controls, err
}

// Policies yields each tenant that has a policy of its own, once and in no order. An error ends it. Policies that
// are set or deleted meanwhile may or may not appear.
func (q *Queue) Policies(ctx context.Context) iter.Seq2[TenantPolicy, error] {
	return q.store.Policies(func() (context.Context, context.CancelFunc) { return q.bounded(ctx) })
}

// control runs an operation within the queue's timeout, and names it in an error.
func (q *Queue) control(ctx context.Context, operation string, do func(context.Context) error) error {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", operation, err)
	}
	return nil
}
