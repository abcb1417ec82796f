package demo

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// entry is a consumer's report that it has started a job, or done it.
type entry struct {
	ID, Tenant string
	Waited     time.Duration
	Done       bool
}

// account is one tenant's part of the ledger.
type account struct {
	accepted, done int
	// waits has one for each job that has started, in order.
	waits []time.Duration
}

// ledger sets what Redis accepted against what the consumers did. It does not ask Redis, so it would notice a loss.
type ledger struct {
	mu       sync.Mutex
	accounts map[string]*account
	accepted []string
	starts   map[string]int
	done     map[string]bool
	// running holds each consumer's jobs, with their tenants.
	running [consumers]map[string]string
	// stranded holds the jobs of a dead consumer that no other has started yet.
	stranded map[string]string
}

func newLedger() *ledger {
	l := &ledger{accounts: map[string]*account{}, starts: map[string]int{}, done: map[string]bool{}}
	for _, name := range tenants {
		l.accounts[name] = &account{}
	}
	for i := range l.running {
		l.running[i] = map[string]string{}
	}
	return l
}

func (l *ledger) accept(tenant, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts[tenant].accepted++
	l.accepted = append(l.accepted, id)
}

func (l *ledger) record(consumer int, e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.accounts[e.Tenant]
	if e.Done {
		delete(l.running[consumer], e.ID)
		if !l.done[e.ID] {
			l.done[e.ID] = true
			account.done++
		}
		return
	}
	l.running[consumer][e.ID] = e.Tenant
	delete(l.stranded, e.ID)
	if l.starts[e.ID]++; l.starts[e.ID] == 1 {
		account.waits = append(account.waits, e.Waited)
	}
}

// strand notes that a consumer has died, and returns how many jobs it was in the middle of.
func (l *ledger) strand(consumer int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stranded, l.running[consumer] = l.running[consumer], nil
	return len(l.stranded)
}

func (l *ledger) recovered() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.stranded) == 0
}

// started returns how many of a tenant's jobs have started.
func (l *ledger) started(tenant string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.accounts[tenant].waits)
}

// waits returns the median and the longest wait of the named tenants' jobs.
func (l *ledger) waits(names ...string) (median, longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []time.Duration
	for _, name := range names {
		all = append(all, l.accounts[name].waits...)
	}
	if len(all) == 0 {
		return 0, 0
	}
	slices.Sort(all)
	return all[len(all)/2], all[len(all)-1]
}

// balance counts the jobs that were accepted, those of them that were never done, and those started more than once.
func (l *ledger) balance() (accepted, undone, repeated int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range l.accepted {
		if !l.done[id] {
			undone++
		}
		if l.starts[id] > 1 {
			repeated++
		}
	}
	return len(l.accepted), undone, repeated
}

func (l *ledger) table() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	running := map[string]int{}
	for _, jobs := range l.running {
		for tenant := range maps.Values(jobs) {
			running[tenant]++
		}
	}
	table := terminal.NewTable("tenant", ">accepted", ">waiting", ">running", ">done", ">last wait", "progress")
	for _, name := range tenants {
		a := l.accounts[name]
		var wait time.Duration
		if len(a.waits) > 0 {
			wait = max(a.waits[len(a.waits)-1], 1)
		}
		// A job can start before its receipt is back.
		accepted := max(a.accepted, a.done+running[name])
		table.Add(name, numeral.Count(accepted), numeral.Count(accepted-a.done-running[name]), numeral.Count(running[name]),
			numeral.Count(a.done), terminal.Span(wait), terminal.Bar(float64(a.done)/float64(accepted), 20))
	}
	return table.String()
}
