package tenant

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Unlimited is the MaxConcurrency, Rate or MaxBacklog that lifts a limit which would otherwise be inherited.
const Unlimited = -1

// MaxWeight is the largest Weight.
const MaxWeight = 1000

const (
	maxCount          = 1e9
	maxBacklog        = 1e15
	minRate           = 1e-6
	maxPlanNameLength = 128
)

// Policy is a tenant's share and limits in one queue. A field that is zero inherits: from the tenant's plan, then
// from the queue's default plan. Where those are zero too, the weight is 1 and there is no limit.
type Policy struct {
	// Weight is the tenant's share of worker time against other busy tenants, from 1 to [MaxWeight].
	Weight int `json:"weight,omitempty"`
	// MaxConcurrency is the most jobs that run at once, over all consumers.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// Rate is the most jobs started a second, over all consumers. Retries count.
	Rate float64 `json:"rate,omitempty"`
	// Burst is how many jobs may start at once under a Rate. The default is 1, plus a fiftieth of the rate.
	Burst int `json:"burst,omitempty"`
	// MaxBacklog is the number of waiting and scheduled jobs at which enqueues are refused.
	MaxBacklog int64 `json:"max_backlog,omitempty"`
	// Spread puts the jobs that have no Key, ID or Batch on all shards, and gives up their order. Each shard gets a
	// slice of the limits. It is never inherited.
	Spread bool `json:"spread,omitempty"`
	// Plan names the plan to inherit from, which must exist.
	Plan string `json:"plan,omitempty"`
}

// Check returns an [ErrInvalid] that names a field which is out of range.
func (p Policy) Check() error {
	const others = "0 to inherit, or Unlimited (-1)"
	switch {
	case p.Weight < 0 || p.Weight > MaxWeight:
		return fmt.Errorf("%w: Weight is %d; use 1 to %d, or 0 to inherit", ErrInvalid, p.Weight, MaxWeight)
	case p.MaxConcurrency < Unlimited || p.MaxConcurrency > maxCount:
		return fmt.Errorf("%w: MaxConcurrency is %d; use 1 to %g, %s", ErrInvalid, p.MaxConcurrency, maxCount, others)
	case p.Rate != 0 && p.Rate != Unlimited && !(p.Rate >= minRate && p.Rate <= maxCount): // NaN fails every comparison.
		return fmt.Errorf("%w: Rate is %g; use %g to %g jobs a second, %s", ErrInvalid, p.Rate, minRate, maxCount, others)
	case p.Burst < 0 || p.Burst > maxCount:
		return fmt.Errorf("%w: Burst is %d; use 1 to %g, or 0 to inherit", ErrInvalid, p.Burst, maxCount)
	case p.MaxBacklog < Unlimited || p.MaxBacklog > maxBacklog:
		return fmt.Errorf("%w: MaxBacklog is %d; use 1 to %g, %s", ErrInvalid, p.MaxBacklog, maxBacklog, others)
	}
	return checkPlanName(p.Plan)
}

// CheckPlan is like [Policy.Check] for a policy that is to be stored as the named plan.
func CheckPlan(name string, plan Policy) error {
	switch {
	case plan.Spread:
		return fmt.Errorf("%w: a plan cannot have Spread; set it in each tenant's own policy", ErrInvalid)
	case plan.Plan != "":
		return fmt.Errorf("%w: a plan cannot have a Plan; it inherits from the default plan only", ErrInvalid)
	}
	return cmp.Or(checkPlanName(name), plan.Check())
}

func checkPlanName(name string) error {
	if len(name) > maxPlanNameLength || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w: plan name %.32q must be up to %d bytes of UTF-8, with no control character", ErrInvalid, name, maxPlanNameLength)
	}
	return nil
}

// Effective returns what applies to the named tenant if p is its own policy. The default plan is plans[""]. In the
// result, a limit that nothing sets is [Unlimited], and Burst is 0 if nothing sets it.
//
// Tenantless jobs are always spread, and ignore the default plan, whose limits are made for one shard.
func (p Policy) Effective(name string, plans map[string]Policy) Policy {
	var named, base Policy
	if p.Plan != "" {
		named = plans[p.Plan]
	}
	if name != "" {
		base = plans[""]
	}
	return Policy{
		Weight:         cmp.Or(p.Weight, named.Weight, base.Weight, 1),
		MaxConcurrency: cmp.Or(p.MaxConcurrency, named.MaxConcurrency, base.MaxConcurrency, Unlimited),
		Rate:           cmp.Or(p.Rate, named.Rate, base.Rate, Unlimited),
		Burst:          cmp.Or(p.Burst, named.Burst, base.Burst),
		MaxBacklog:     cmp.Or(p.MaxBacklog, named.MaxBacklog, base.MaxBacklog, Unlimited),
		Spread:         p.Spread || name == "",
		Plan:           p.Plan,
	}
}

// CheckSlices returns an [ErrInvalid] if p, an effective policy, is spread and has a limit that would leave one of
// the shards with nothing.
func (p Policy) CheckSlices(shards int) error {
	if p.Rate <= 0 {
		p.Burst = 0
	}
	names := [...]string{"MaxConcurrency", "Burst", "MaxBacklog"}
	for i, limit := range [...]int64{int64(p.MaxConcurrency), int64(p.Burst), p.MaxBacklog} {
		if p.Spread && limit > 0 && limit < int64(shards) {
			return fmt.Errorf("%w: %s %d is too small to slice over %d shards; raise it to %d, or use a tenant without Spread",
				ErrInvalid, names[i], limit, shards, shards)
		}
	}
	return nil
}

// Slice returns the part of limit that falls to the rank'th of parts shards. The slices sum to limit.
func Slice(limit int64, rank, parts int) int64 {
	slice := limit / int64(parts)
	if int64(rank) < limit%int64(parts) {
		slice++
	}
	return slice
}
