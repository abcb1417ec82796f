package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

const (
	defaultTop = 20
	maxTop     = 1000
	// reportTenants is how many tenants one call reports on.
	reportTenants = 256
	// maxSurplus is how many tenants past those asked for may be read, to find the ones that have waited longest.
	maxSurplus = 2048
)

// Order is what tenants are ranked by, largest first.
type Order string

// The orders, each named for a field of [TenantLoad].
const (
	ByBacklog  Order = "backlog"
	ByWait     Order = "wait"
	ByRunning  Order = "running"
	ByWork     Order = "work"
	ByFailures Order = "failures"
	ByDead     Order = "dead"
)

// Orders returns every Order.
func Orders() []Order { return []Order{ByBacklog, ByWait, ByRunning, ByWork, ByFailures, ByDead} }

// ParseOrder returns the named Order, or [ByBacklog] for "".
func ParseOrder(name string) (Order, error) {
	order := cmp.Or(Order(name), ByBacklog)
	if !slices.Contains(Orders(), order) {
		return "", fmt.Errorf("%w: tenants cannot be ranked by %.64q; use one of %v", fairshard.ErrInvalid, name, Orders())
	}
	return order, nil
}

func (o Order) of(t *TenantLoad) float64 {
	switch o {
	case ByWait:
		return float64(t.OldestWait)
	case ByRunning:
		return float64(t.Running)
	case ByWork:
		return float64(t.WorkerTime)
	case ByFailures:
		return t.Failures
	case ByDead:
		return float64(t.Dead)
	}
	return float64(t.Backlog)
}

// TenantLoad is one tenant's jobs, summed over its shards.
type TenantLoad struct {
	Tenant string `json:"tenant"`
	// Shard is its home. If Spread is set, it may have jobs on the others too.
	Shard  int  `json:"shard"`
	Spread bool `json:"spread"`
	// Backlog is Waiting and Scheduled. Waiting includes those that are Blocked behind a key.
	Backlog   int64 `json:"backlog"`
	Waiting   int64 `json:"waiting"`
	Blocked   int64 `json:"blocked"`
	Running   int64 `json:"running"`
	Scheduled int64 `json:"scheduled"`
	Dead      int64 `json:"dead"`
	// OldestWait is that of its jobs which are not behind a key.
	OldestWait Seconds `json:"oldest_wait"`
	// WorkerTime and Failures, its failed attempts, decay with a time constant of a minute.
	WorkerTime Seconds `json:"worker_time"`
	Failures   float64 `json:"failures"`
	// Share is its part, from 0 to 1, of the WorkerTime of all tenants with jobs. Only [Queue.Tenants] sets it.
	Share float64 `json:"share"`
	// JobTime is what the scheduler expects one job to take.
	JobTime Seconds `json:"job_time"`
	// Held says that it is paused, throttled or at its cap, on every shard where it has a job waiting.
	Held bool `json:"held"`
}

// add counts what the tenant has on one more shard.
func (l *TenantLoad) add(t *shard.TenantState, now time.Time) {
	if t.Waiting > 0 {
		l.Held = t.Parked && (l.Held || l.Waiting == l.Blocked)
		l.OldestWait = max(l.OldestWait, Seconds(now.UnixMicro()-t.Since)/1e6)
	}
	l.Backlog += t.Waiting + t.Blocked + t.Scheduled
	l.Waiting += t.Waiting + t.Blocked
	l.Blocked += t.Blocked
	l.Running += t.Running
	l.Scheduled += t.Scheduled
	l.Dead += t.Dead
	l.WorkerTime += seconds(t.Work)
	l.Failures += t.Failures
	l.JobTime = max(l.JobTime, seconds(t.Estimate))
}

func (l *TenantLoad) addReport(report *shard.TenantReport, now time.Time) {
	report.Parked, l.Spread = report.Hold != "", l.Spread || report.Spread
	l.add(&report.TenantState, now)
}

// Tenants is the top of a ranking.
type Tenants struct {
	Top []TenantLoad `json:"top"`
	// Total counts the tenants that have jobs.
	Total   int64 `json:"total"`
	Missing []int `json:"missing,omitempty"`
}

// candidate is a tenant as the census saw it. For ByWait its value is only an upper bound.
type candidate struct {
	name           string
	value, backlog float64
	// shard is where it was seen, or everywhere.
	shard int
}

const everywhere = -1

func (c candidate) compare(other candidate) int {
	switch {
	case c.value != other.value:
		return cmp.Compare(other.value, c.value)
	case c.backlog != other.backlog:
		return cmp.Compare(other.backlog, c.backlog)
	}
	return strings.Compare(c.name, other.name)
}

func (o Order) rank(t *TenantLoad, seen int) candidate {
	return candidate{name: t.Tenant, value: o.of(t), backlog: float64(t.Backlog), shard: seen}
}

// Tenants returns the first tenants in an order: limit of them, up to 1,000, or for 0, 20. It reads the state of every
// tenant that has jobs, so its cost grows with their number.
func (q *Queue) Tenants(ctx context.Context, by Order, limit int) (Tenants, error) {
	by, err := ParseOrder(string(by))
	if err != nil {
		return Tenants{}, err
	}
	if limit < 0 || limit > maxTop {
		return Tenants{}, fmt.Errorf("%w: the limit is %d tenants; use 1 to %d", fairshard.ErrInvalid, limit, maxTop)
	}
	tenants, err := q.top(ctx, by, cmp.Or(limit, defaultTop))
	return tenants, failed(fmt.Sprintf("tenants of %q", q.Name()), err)
}

func (q *Queue) top(ctx context.Context, by Order, limit int) (Tenants, error) {
	seen, work, now := make([][]candidate, q.Shards()), make([]Seconds, q.Shards()), q.store.Now()
	errs, err := q.poll(ctx, q.store.Shards(), func(sh *shard.Shard) error {
		index, load := sh.Index(), new(TenantLoad)
		return census(ctx, sh, q.shardTimeout, func(t shard.TenantState) {
			*load = TenantLoad{Tenant: t.Name}
			load.add(&t, now)
			seen[index], work[index] = append(seen[index], by.rank(load, index)), work[index]+load.WorkerTime
		})
	})
	if err != nil {
		return Tenants{}, err
	}
	var allWork Seconds
	for index := range seen {
		if errs[index] != nil {
			seen[index], work[index] = nil, 0
		}
		allWork += work[index]
	}
	candidates := q.merge(seen, by)
	result := Tenants{Top: []TenantLoad{}, Total: int64(len(candidates))}
	// A scan may give a tenant twice.
	candidates = slices.CompactFunc(best(candidates, limit+maxSurplus), func(a, b candidate) bool { return a.name == b.name })

	for size := limit; len(candidates) > 0; size = maxSurplus / 4 {
		next := candidates[:min(size, len(candidates))]
		loads, err := q.report(ctx, next, errs, now)
		if err != nil {
			return Tenants{}, err
		}
		result.Top, candidates = append(result.Top, loads...), candidates[len(next):]
		slices.SortFunc(result.Top, func(a, b TenantLoad) int { return by.rank(&a, 0).compare(by.rank(&b, 0)) })
		result.Top = result.Top[:min(limit, len(result.Top))]
		if by != ByWait || len(candidates) > 0 && candidates[0].value <= by.of(&result.Top[len(result.Top)-1]) {
			break
		}
	}
	setShares(result.Top, allWork)
	result.Missing = missing(errs)
	return result, nil
}

// setShares allows for the top tenants having been read later than the whole, and having worked on since.
func setShares(top []TenantLoad, whole Seconds) {
	var sum Seconds
	for i := range top {
		sum += top[i].WorkerTime
	}
	for i := 0; i < len(top) && sum > 0; i++ {
		top[i].Share = float64(top[i].WorkerTime / max(whole, sum))
	}
}

// census visits the tenants that have jobs on a shard, and gives each page the timeout.
func census(ctx context.Context, sh *shard.Shard, timeout time.Duration, visit func(shard.TenantState)) (err error) {
	for cursor, first := "", true; err == nil && (first || cursor != ""); first = false {
		cursor, err = within(ctx, timeout, func(ctx context.Context) (string, error) { return sh.Census(ctx, cursor, visit) })
	}
	return err
}

// merge makes one candidate of a tenant that was seen away from its home.
func (q *Queue) merge(seen [][]candidate, by Order) []candidate {
	all, spread := slices.Concat(seen...), map[string]*candidate{}
	for _, c := range all {
		if spread[c.name] == nil && q.store.Home(c.name).Index() != c.shard {
			spread[c.name] = &candidate{name: c.name, shard: everywhere}
		}
	}
	all = slices.DeleteFunc(all, func(c candidate) bool {
		sum := spread[c.name]
		switch {
		case sum == nil:
			return false
		case by == ByWait:
			sum.value = max(sum.value, c.value)
		default:
			sum.value += c.value
		}
		sum.backlog += c.backlog
		return true
	})
	for _, sum := range spread {
		all = append(all, *sum)
	}
	return all
}

// best returns the first n candidates in order, without sorting the rest. It reuses their slice.
func best(all []candidate, n int) []candidate {
	kept, cut := all[:0], false
	for _, c := range all {
		if cut && c.compare(kept[n-1]) > 0 {
			continue
		}
		if kept = append(kept, c); len(kept) == 2*n {
			slices.SortFunc(kept, candidate.compare)
			kept, cut = kept[:n], true
		}
	}
	slices.SortFunc(kept, candidate.compare)
	return kept[:min(n, len(kept))]
}

// report reads the candidates' exact loads from the shards that have no error in errs, and adds those that fail to it.
func (q *Queue) report(ctx context.Context, candidates []candidate, errs []error, now time.Time) ([]TenantLoad, error) {
	reports := make([][]shard.TenantReport, q.Shards())
	failures, err := q.poll(ctx, q.store.Shards(), func(sh *shard.Shard) error {
		if err := errs[sh.Index()]; err != nil {
			return err
		}
		var names []string
		for _, c := range candidates {
			if c.shard == everywhere || c.shard == sh.Index() {
				names = append(names, c.name)
			}
		}
		for names := range slices.Chunk(names, reportTenants) {
			some, err := within(ctx, q.shardTimeout, func(ctx context.Context) ([]shard.TenantReport, error) { return sh.Tenants(ctx, names) })
			if err != nil {
				return err
			}
			reports[sh.Index()] = append(reports[sh.Index()], some...)
		}
		return nil
	})
	copy(errs, failures)

	loads, byName := make([]TenantLoad, len(candidates)), make(map[string]*TenantLoad, len(candidates))
	for i, c := range candidates {
		loads[i] = TenantLoad{Tenant: strings.Clone(c.name), Shard: q.store.Home(c.name).Index()}
		byName[c.name] = &loads[i]
	}
	for _, report := range slices.Concat(reports...) {
		byName[report.Name].addReport(&report, now)
	}
	return loads, err
}
