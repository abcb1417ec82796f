package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/cluster"
)

// sampleGap is the time between the doctor's two looks, by which it tells what lasts from what is passing.
const sampleGap = time.Second

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	OK      Severity = "ok"
	Warning Severity = "warning" // jobs are at risk, or slower than they could be
	Problem Severity = "problem" // jobs are being lost, refused or held up
)

// Finding is the result of one check.
type Finding struct {
	// Check is one of reachable, eviction, memory, persistence, replicas, acl, slots, balance, processing and consumers.
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	// Subject is the node or the queue that is at fault, if one is.
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail"`
	// Remedy is set unless the severity is OK.
	Remedy string `json:"remedy,omitempty"`
}

// passed has each check, in order, and what to say if it finds nothing.
var passed = []Finding{
	{Check: "reachable", Detail: "Every primary and shard answers."},
	{Check: "eviction", Detail: "No primary evicts keys."},
	{Check: "memory", Detail: "No primary is near its maxmemory."},
	{Check: "persistence", Detail: "Every primary keeps an append-only file."},
	{Check: "replicas", Detail: "Every primary has a live replica."},
	{Check: "acl", Detail: "This user may run every command that is needed."},
	{Check: "slots", Detail: "Every slot is served, and none is stuck in a migration."},
	{Check: "balance", Detail: "No primary or shard has far more than its part."},
	{Check: "processing", Detail: "The processing lists hold only live claims."},
	{Check: "consumers", Detail: "Every queue with jobs to run has a consumer."},
}

// examination gathers findings.
type examination struct {
	findings []Finding
	made     map[string]bool // the checks that looked at something
}

func (e *examination) looked(checks ...string) {
	for _, check := range checks {
		e.made[check] = true
	}
}

func (e *examination) find(check string, severity Severity, subject, detail, remedy string) {
	e.findings = append(e.findings, Finding{Check: check, Severity: severity, Subject: subject, Detail: detail, Remedy: remedy})
}

func (e *examination) report() (all []Finding) {
	for _, ok := range passed {
		found := slices.DeleteFunc(slices.Clone(e.findings), func(f Finding) bool { return f.Check != ok.Check })
		if all = append(all, found...); len(found) == 0 && e.made[ok.Check] {
			ok.Severity = OK
			all = append(all, ok)
		}
	}
	return all
}

// sample is one look at the servers and the queues.
type sample struct {
	nodes  []cluster.NodeReport
	queues []Overview
	errs   []error // by queue
}

// Doctor checks the servers, and the named queues or else all, for what loses jobs or holds them up. It returns a
// finding for each fault, and an [OK] for each check that could be made and found none. It takes over a second, and
// changes nothing.
func (a *Admin) Doctor(ctx context.Context, queues ...string) ([]Finding, error) {
	e, named := &examination{made: map[string]bool{}}, len(queues) > 0
	topology, err := within(ctx, a.options.Timeout, a.client.Topology)
	if err != nil {
		return nil, failed("doctor", err)
	}
	if !named {
		if queues, err = within(ctx, a.options.ShardTimeout, a.Queues); err != nil {
			e.find("reachable", Problem, "", fmt.Sprintf("No queue was checked: %v.", err), "Mend the other findings, or name the queues to check.")
		}
	}
	first, err := a.sample(ctx, queues)
	if i := slices.IndexFunc(first.errs, isBadName); named && i >= 0 {
		err = first.errs[i]
	}
	if err != nil {
		return nil, failed("doctor", err)
	}
	select {
	case <-ctx.Done():
		return nil, failed("doctor", ctx.Err())
	case <-time.After(sampleGap):
	}
	second, err := a.sample(ctx, queues)
	if err != nil {
		return nil, failed("doctor", err)
	}

	e.checkServers(first.nodes, second.nodes)
	a.checkAccess(ctx, e, topology, second.nodes, queues)
	for i, name := range queues {
		switch err := cmp.Or(second.errs[i], first.errs[i]); {
		case err == nil:
			e.checkQueue(&first.queues[i], &second.queues[i])
		case errors.Is(err, fairshard.ErrNoQueue):
			e.find("reachable", Warning, name, "The queue is listed, but its creation or deletion was interrupted.", "Delete it.")
		default:
			e.find("reachable", Problem, name, fmt.Sprintf("The queue cannot be read: %v.", err), "Mend what the error and the other findings name.")
		}
	}
	return e.report(), nil
}

func isBadName(err error) bool {
	return errors.Is(err, fairshard.ErrNoQueue) || errors.Is(err, fairshard.ErrInvalid)
}

func (a *Admin) sample(ctx context.Context, queues []string) (s sample, err error) {
	s.queues, s.errs = make([]Overview, len(queues)), make([]error, len(queues))
	var reads sync.WaitGroup
	turns := make(chan struct{}, 16)
	for i, name := range queues {
		reads.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			var q *Queue
			if q, s.errs[i] = within(ctx, 2*a.options.ShardTimeout, func(ctx context.Context) (*Queue, error) { return a.Queue(ctx, name) }); q != nil {
				s.queues[i], s.errs[i] = q.Overview(ctx)
			}
		})
	}
	s.nodes, err = within(ctx, a.options.Timeout, a.client.Inspect)
	reads.Wait()
	return s, err
}
