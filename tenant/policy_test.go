package tenant_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fairshard/fairshard/tenant"
)

func TestCheckNamesTheFieldAtFault(t *testing.T) {
	for field, policies := range map[string][]tenant.Policy{
		"Weight":         {{Weight: tenant.Unlimited}, {Weight: tenant.MaxWeight + 1}},
		"MaxConcurrency": {{MaxConcurrency: -2}, {MaxConcurrency: math.MaxInt32}},
		"Rate":           {{Rate: math.NaN()}, {Rate: math.Inf(1)}, {Rate: math.Inf(-1)}, {Rate: -0.5}, {Rate: 1e-300}},
		"Burst":          {{Burst: tenant.Unlimited}, {Burst: math.MaxInt32}},
		"MaxBacklog":     {{MaxBacklog: -2}, {MaxBacklog: math.MaxInt64}},
		"plan name":      {{Plan: "\xff"}, {Plan: "a\nb"}, {Plan: strings.Repeat("p", 129)}},
	} {
		for _, policy := range policies {
			if err := policy.Check(); !errors.Is(err, tenant.ErrInvalid) || !strings.Contains(err.Error(), field) {
				t.Errorf("%+v gave %v, want an error about %s", policy, err, field)
			}
		}
	}
	for _, policy := range []tenant.Policy{
		{}, {Weight: tenant.MaxWeight, Rate: 1.0 / 86400, Plan: "équipe"},
		{MaxConcurrency: tenant.Unlimited, Rate: tenant.Unlimited, MaxBacklog: tenant.Unlimited},
	} {
		if err := policy.Check(); err != nil {
			t.Errorf("%+v gave %v", policy, err)
		}
	}
}

func TestPlanHasNoSpreadOrPlan(t *testing.T) {
	for _, plan := range []tenant.Policy{{Spread: true}, {Plan: "base"}, {Weight: -1}} {
		if err := tenant.CheckPlan("pro", plan); !errors.Is(err, tenant.ErrInvalid) {
			t.Errorf("%+v gave %v", plan, err)
		}
	}
}

func TestEachFieldInheritsByItself(t *testing.T) {
	const none = tenant.Unlimited
	plans := map[string]tenant.Policy{"": {MaxConcurrency: 2, Rate: 5, MaxBacklog: 100}, "pro": {Weight: 3, MaxConcurrency: 20, Rate: none}}
	for _, c := range []struct {
		name      string
		own, want tenant.Policy
	}{
		{"acme", tenant.Policy{}, tenant.Policy{Weight: 1, MaxConcurrency: 2, Rate: 5, MaxBacklog: 100}},
		{"acme", tenant.Policy{Plan: "pro"}, tenant.Policy{Weight: 3, MaxConcurrency: 20, Rate: none, MaxBacklog: 100, Plan: "pro"}},
		{"acme", tenant.Policy{Plan: "pro", Rate: 9, MaxBacklog: none}, tenant.Policy{Weight: 3, MaxConcurrency: 20, Rate: 9, MaxBacklog: none, Plan: "pro"}},
		{"", tenant.Policy{}, tenant.Policy{Weight: 1, MaxConcurrency: none, Rate: none, MaxBacklog: none, Spread: true}},
	} {
		if got := c.own.Effective(c.name, plans); got != c.want {
			t.Errorf("%q with %+v gets %+v, want %+v", c.name, c.own, got, c.want)
		}
	}
}

func TestSlicesSumToTheLimitAndLeaveNoShardEmpty(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		limit, shards := 1+random.Int64N(200), 1+random.IntN(64)
		sum, least, most := int64(0), limit, int64(0)
		for rank := range shards {
			slice := tenant.Slice(limit, rank, shards)
			sum, least, most = sum+slice, min(least, slice), max(most, slice)
		}
		err := tenant.Policy{Spread: true, MaxBacklog: limit}.CheckSlices(shards)
		if sum != limit || most-least > 1 || (err != nil) != (least == 0) {
			t.Fatalf("%d over %d shards gives slices from %d to %d that sum to %d; the check gave %v", limit, shards, least, most, sum, err)
		}
	}
}

func TestPolicyJSON(t *testing.T) {
	const want = `{"weight":1,"max_concurrency":2,"rate":0.5,"burst":4,"max_backlog":-1,"spread":true,"plan":"pro"}`
	got, err := json.Marshal(tenant.Policy{Weight: 1, MaxConcurrency: 2, Rate: 0.5, Burst: 4, MaxBacklog: tenant.Unlimited, Spread: true, Plan: "pro"})
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
