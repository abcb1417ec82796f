package fairshard_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

// controlled is a queue of four shards on miniredis, whose helpers fail the test on an error.
type controlled struct {
	*fairshard.Queue
	t      *testing.T
	server *miniredis.Miniredis
}

func openControlled(t *testing.T) controlled {
	t.Helper()
	c := controlled{t: t, server: miniredis.RunT(t)}
	rdb := redis.NewClient(&redis.Options{Addr: c.server.Addr()})
	t.Cleanup(func() { rdb.Close() })
	var err error
	c.Queue, err = fairshard.Open(t.Context(), rdb, "email", fairshard.Options{Shards: 4})
	c.must(err)
	t.Cleanup(func() { c.Close() })
	return c
}

func (c controlled) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c controlled) refused(err error, words string) {
	c.t.Helper()
	if !errors.Is(err, fairshard.ErrInvalid) || errors.Is(err, fairshard.ErrUnknown) || !strings.Contains(err.Error(), words) {
		c.t.Errorf("got %v, want a refusal that says %q", err, words)
	}
}

func (c controlled) of(name string) fairshard.Controls {
	c.t.Helper()
	controls, err := c.Controls(c.t.Context(), name)
	c.must(err)
	return controls
}

func (c controlled) listed() map[string]tenant.Policy {
	c.t.Helper()
	policies := map[string]tenant.Policy{}
	for each, err := range c.Policies(c.t.Context()) {
		c.must(err)
		if _, twice := policies[each.Tenant]; twice {
			c.t.Errorf("%q is listed twice", each.Tenant)
		}
		policies[each.Tenant] = each.Policy
	}
	return policies
}

func TestPoliciesAreReadListedAndDeletedAsSet(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	q.must(q.SetPlan(ctx, `"pro" <é>`, tenant.Policy{Weight: 2}))
	want := map[string]tenant.Policy{
		"acme":       {Weight: 3, MaxConcurrency: 10, Rate: 0.000125, Burst: 5, MaxBacklog: 1e15},
		"\xff{x} \n": {Spread: true, Rate: 1e9, Plan: `"pro" <é>`},
		"\xfe":       {MaxConcurrency: tenant.Unlimited, Rate: tenant.Unlimited, Plan: `"pro" <é>`},
		"":           {Weight: 7},
	}
	for i := range 1500 {
		want[fmt.Sprint("tenant", i)] = tenant.Policy{Weight: 1 + i%1000}
	}
	q.must(q.SetPolicies(ctx, want))
	if got := q.listed(); !maps.Equal(got, want) {
		t.Errorf("listed %d policies that differ from the %d set", len(got), len(want))
	}
	for _, name := range []string{"acme", "\xff{x} \n", "\xfe", ""} {
		if got := q.of(name).Policy; got != want[name] {
			t.Errorf("%q has %+v, want %+v", name, got, want[name])
		}
		q.must(q.DeletePolicy(ctx, name))
		delete(want, name)
	}
	if got := q.listed(); !maps.Equal(got, want) {
		t.Errorf("after deleting four, listed %d policies, want %d", len(got), len(want))
	}
}

func TestZeroInheritsAndUnlimitedLifts(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	q.must(q.SetPlan(ctx, fairshard.DefaultPlan, tenant.Policy{MaxBacklog: 2, Rate: 5}))
	q.must(q.SetPlan(ctx, "pro", tenant.Policy{MaxBacklog: 3, Weight: 4}))
	q.must(q.SetPolicies(ctx, map[string]tenant.Policy{
		"inherits": {Plan: "pro"}, "overrides": {Plan: "pro", MaxBacklog: 4}, "lifted": {Plan: "pro", MaxBacklog: tenant.Unlimited},
	}))
	for name, want := range map[string]int{"unknown": 2, "inherits": 3, "overrides": 4, "lifted": 9, "": 9} {
		accepted := 0
		for range 9 {
			if _, err := q.Enqueue(ctx, fairshard.Job{Tenant: name}); err == nil {
				accepted++
			} else if !errors.Is(err, fairshard.ErrBacklogFull) {
				t.Fatal(err)
			}
		}
		if accepted != want {
			t.Errorf("%q had %d of 9 jobs accepted, want %d", name, accepted, want)
		}
	}
	want := tenant.Policy{Weight: 4, MaxConcurrency: tenant.Unlimited, Rate: 5, MaxBacklog: 3, Plan: "pro"}
	if got := q.of("inherits").Effective; got != want {
		t.Errorf("the effective policy is %+v, want %+v", got, want)
	}
}

func TestBadControlsAreRefusedWhole(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	q.must(q.SetPlan(ctx, "small", tenant.Policy{MaxConcurrency: 3}))
	for words, policy := range map[string]tenant.Policy{
		"Rate is NaN":                   {Rate: math.NaN()},
		`no plan "gold"`:                {Plan: "gold"},
		"MaxConcurrency 3 is too small": {Spread: true, Plan: "small"},
		"raise it to 4":                 {Spread: true, MaxBacklog: 1},
	} {
		q.refused(q.SetPolicies(ctx, map[string]tenant.Policy{"good": {Weight: 2}, "wide": {Spread: true}, "bad": policy}), words)
	}
	q.refused(q.SetPolicy(ctx, "", tenant.Policy{MaxConcurrency: 1}), "too small")
	q.refused(q.SetPolicy(ctx, strings.Repeat("n", 257), tenant.Policy{}), "257 bytes")
	q.refused(q.PauseTenant(ctx, "acme", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)), "zero time")
	many := map[string]tenant.Policy{}
	for i := range 257 {
		many[fmt.Sprint(i)] = tenant.Policy{Spread: true}
	}
	q.refused(q.SetPolicies(ctx, many), "256 spread tenants")
	if got := q.listed(); len(got) > 0 {
		t.Errorf("refused calls stored %v", got)
	}
}

func TestPlansCannotBreakTheirTenants(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	q.must(q.SetPlan(ctx, "pro", tenant.Policy{MaxConcurrency: 8}))
	q.must(q.SetPolicy(ctx, "big", tenant.Policy{Plan: "pro", Spread: true}))
	q.refused(q.SetPlan(ctx, "pro", tenant.Policy{MaxConcurrency: 2}), `"big"`)
	q.refused(q.SetPlan(ctx, fairshard.DefaultPlan, tenant.Policy{MaxBacklog: 2}), `"big"`)
	for _, spread := range []bool{true, false} {
		q.must(q.SetPolicy(ctx, "big", tenant.Policy{Plan: "pro", Spread: spread}))
		if err := q.DeletePlan(ctx, "pro"); !errors.Is(err, fairshard.ErrPlanInUse) {
			t.Errorf("deleting a plan in use: %v", err)
		}
	}
	plans, err := q.Plans(ctx)
	if q.must(err); !maps.Equal(plans, map[string]tenant.Policy{"pro": {MaxConcurrency: 8}}) {
		t.Errorf("refused calls left the plans as %v", plans)
	}
	q.must(q.DeletePolicy(ctx, "big"))
	q.must(q.DeletePlan(ctx, "pro"))
	if err := q.SetPolicy(ctx, "big", tenant.Policy{Plan: "pro"}); !errors.Is(err, fairshard.ErrNoPlan) {
		t.Errorf("joining a deleted plan: %v", err)
	}
}

// watchedConn calls before ahead of each write.
type watchedConn struct {
	net.Conn
	before func(sent []byte)
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.before(p)
	return c.Conn.Write(p)
}

func TestPlanStaysIfATenantJoinsWhileItIsDeleted(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	q.must(q.SetPlan(ctx, "pro", tenant.Policy{MaxConcurrency: 8}))
	var join sync.Once
	rdb := redis.NewClient(&redis.Options{Addr: q.server.Addr(), Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return watchedConn{conn, func(sent []byte) {
			if strings.Contains(string(sent), "\r\n{}\r\n") { // the settings without the plan
				join.Do(func() {
					if err := q.SetPolicy(t.Context(), "late", tenant.Policy{Plan: "pro"}); err != nil {
						t.Error(err)
					}
				})
			}
		}}, err
	}})
	defer rdb.Close()
	deleter, err := fairshard.Open(ctx, rdb, "email", fairshard.Options{})
	q.must(err)
	defer deleter.Close()
	q.refused(deleter.DeletePlan(ctx, "pro"), `in use by tenant "late"`)
	if got := q.of("late").Effective.MaxConcurrency; got != 8 {
		t.Errorf("the tenant's cap is %d, want its plan's", got)
	}
}

func TestFullBacklogOfASpreadTenantIsCalledASlice(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	for name, job := range map[string]fairshard.Job{"": {}, "plain": {}, "keyed": {Key: "k"}} {
		q.must(q.SetPolicy(ctx, name, tenant.Policy{Spread: true, MaxBacklog: 8}))
		job.Tenant = name
		_, err := q.EnqueueBatch(ctx, slices.Repeat([]fairshard.Job{job}, 9))
		wantError(t, err, fairshard.ErrBacklogFull, "limit of 2 ")
		wantError(t, err, fairshard.ErrBacklogFull, "slice")
	}
}

func TestEndedPauseIsRemovedBesideOneThatLasts(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	home, neighbour := q.Store().Home("brief"), "lasting"
	for q.Store().Home(neighbour) != home {
		neighbour += "!"
	}
	q.must(q.PauseTenant(ctx, neighbour, time.Time{}))
	q.must(q.PauseTenant(ctx, "brief", time.Now().Add(time.Minute)))
	q.server.SetTime(time.Now().Add(time.Hour))
	var visits sync.WaitGroup
	q.Store().NewTicker().Tick(ctx, &visits, func(err error) { t.Error(err) })
	visits.Wait()
	if got, err := q.server.ZMembers(home.Keys().Prefix + "pauses"); !slices.Equal(got, []string{neighbour}) {
		t.Errorf("the stored pauses are %q, %v", got, err)
	}
}

func TestPauseOutlastsChangesOfPolicy(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	until := time.Now().Add(time.Hour).Truncate(time.Second)
	q.must(q.PauseTenant(ctx, "acme", until))
	for _, policy := range []tenant.Policy{{Weight: 2}, {Spread: true}, {Spread: true, Rate: 9}, {}} {
		q.must(q.SetPolicy(ctx, "acme", policy))
		_, err := q.EnqueueBatch(ctx, []fairshard.Job{{Tenant: "acme"}, {Tenant: "acme"}, {Tenant: "acme"}, {Tenant: "acme"}})
		q.must(err)
		shards, err := q.Store().Stats(ctx)
		q.must(err)
		for i, stats := range shards {
			if stats.Runnable > 0 {
				t.Errorf("under %+v, shard %d may run %d of a paused tenant's jobs", policy, i, stats.Runnable)
			}
		}
		if got := q.of("acme").Pause; !got.Paused || !got.Until.Equal(until) {
			t.Errorf("under %+v the pause is %+v, want it until %v", policy, got, until)
		}
	}
	q.must(q.Pause(ctx, time.Time{}))
	q.must(q.ResumeTenant(ctx, "acme"))
	if got := q.of("acme"); got.Pause.Paused || got.QueuePause != (fairshard.Pause{Paused: true}) || !got.Gathering {
		t.Errorf("got %+v, want only the queue paused, and the tenant gathering", got)
	}
}

func TestClearedControlsLeaveOnlyTheSettings(t *testing.T) {
	q, ctx := openControlled(t), t.Context()
	for _, name := range []string{"", "acme"} {
		q.must(q.SetPolicy(ctx, name, tenant.Policy{Spread: true, MaxConcurrency: 4}))
		q.must(q.PauseTenant(ctx, name, time.Time{}))
		q.must(q.DeletePolicy(ctx, name))
		q.must(q.ResumeTenant(ctx, name))
	}
	q.must(q.PauseTenant(ctx, "brief", time.Now().Add(time.Minute)))
	q.server.FastForward(2 * time.Minute)
	for _, key := range q.server.Keys() {
		if !strings.HasSuffix(key, ":meta") && key != "jobs:{email:hub}:settings" {
			t.Errorf("%s is left", key)
		}
	}
	if text := q.server.HGet("jobs:{email:hub}:settings", "text"); text != "{}" {
		t.Errorf("the settings are %s", text)
	}
}
