package shard

import (
	"context"
	"math"
	"time"
)

// As in lua/lib/tenants.lua and turns.lua.
const (
	parked     = 3
	fadeMillis = 60000
)

var (
	censusScript  = loadScript("census")
	tenantsScript = loadScript("tenants")
)

// TenantState is what a shard keeps for one tenant.
type TenantState struct {
	Name string
	// Waiting leaves out the jobs that are Blocked behind a key.
	Waiting, Blocked, Running, Scheduled, Dead int64
	// Parked says that a pause or a limit has taken the tenant out of turn.
	Parked bool
	// Estimate is the time that one job is expected to take.
	Estimate time.Duration
	// Work and Failures decay with a time constant of a minute.
	Work     time.Duration
	Failures float64
	// Since is in microseconds. No waiting job is older.
	Since int64

	lanes [6]int32
}

// decodeTenant reads the array of numbers that lua/lib/tenants.lua writes, without their signs or fractions: only the
// tag and the rate tokens have those.
func decodeTenant(name, text string, now time.Time) TenantState {
	var s [23]int64
	for at, field, fraction := 1, 0, false; at < len(text) && field < len(s); at++ {
		switch c := text[at]; {
		case c == ',':
			field, fraction = field+1, false
		case c == '.':
			fraction = true
		case c >= '0' && c <= '9' && !fraction:
			s[field] = s[field]*10 + int64(c-'0')
		}
	}
	kept := math.Exp(float64(min(0, s[6]-now.UnixMilli())) / fadeMillis)
	t := TenantState{
		Name: name, Parked: s[0] == parked, Waiting: s[1], Running: s[2], Estimate: time.Duration(s[4]) * time.Microsecond,
		Work: time.Duration(float64(s[5])*kept) * time.Microsecond, Since: s[7] * 1000,
		Scheduled: s[8], Blocked: s[9], Dead: s[10], Failures: float64(s[12]) * kept / 1000,
	}
	for i := range t.lanes {
		t.lanes[i] = int32(s[17+i])
	}
	return t
}

// Census calls visit for a page of the tenants that have jobs, and returns the next page's cursor. The first cursor
// is "", and so is the one after the last. A tenant may come twice.
func (sh *Shard) Census(ctx context.Context, cursor string, visit func(TenantState)) (next string, err error) {
	r, err := sh.visit(ctx, censusScript, append(sh.store.arguments(1), toCursor(cursor)))
	if err != nil {
		return "", err
	}
	next = fromCursor(r.text())
	for now := sh.store.Now(); !r.empty(); {
		visit(decodeTenant(r.text(), r.text(), now))
	}
	return next, nil
}

func toCursor(cursor string) string {
	if cursor == "" {
		return "0"
	}
	return cursor
}

func fromCursor(cursor string) string {
	if cursor == "0" {
		return ""
	}
	return cursor
}

// Hold is what keeps a tenant from starting a job.
type Hold string

// The holds. A tenant that may start a job has "".
const (
	HoldPaused    Hold = "paused"
	HoldCapped    Hold = "capped"
	HoldThrottled Hold = "throttled"
)

// TenantReport is a tenant's state with Since made exact, and what its policy means for it now.
type TenantReport struct {
	TenantState
	// Spread says that it may have jobs on other shards.
	Spread bool
	Hold   Hold
	// Until is when the hold ends by itself, if it does.
	Until time.Time
}

// Tenants reports on the named tenants, in order. The caller bounds their number, to a few hundred.
func (sh *Shard) Tenants(ctx context.Context, names []string) ([]TenantReport, error) {
	args := sh.store.arguments(1 + len(names))
	args.list(names)
	r, err := sh.visit(ctx, tenantsScript, args)
	if err != nil {
		return nil, err
	}
	reports, now := make([]TenantReport, len(names)), sh.store.Now()
	for i, name := range names {
		t := &reports[i]
		t.TenantState = decodeTenant(name, r.text(), now)
		t.Spread, t.Since, t.Hold, t.Until = r.count() == 1 || name == "", r.number(), Hold(r.text()), r.time()
	}
	return reports, nil
}
