package admin

import (
	"fmt"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

const maxFilterIDs = 10000

// Filter chooses jobs. Every part that is set must match, so the zero value matches all.
//
// Before it looks for waiting or scheduled jobs, an operation moves to their lanes those that have come due or were
// pushed by another program, as a consumer would at once. That is the only write of a read or a dry run.
type Filter struct {
	// State is "" for any. Here, Waiting leaves out the jobs that are Blocked.
	State State
	// Tenant is nil for any. A pointer to "" chooses the tenantless jobs.
	Tenant    *string
	Kind, Key string
	// Error is a part of the job's latest error, in any case.
	Error string
	// ErrorGroup is an [ErrorGroup.Pattern].
	ErrorGroup string
	// OlderThan and NewerThan bound the time since a dead letter died, or since any other job was enqueued.
	OlderThan, NewerThan time.Duration
	// IDs are up to 10,000 of those that receipts have. Ones that name no job match nothing. Nil is for any, and
	// an empty list is refused.
	IDs []string
}

func (f *Filter) check() error {
	if _, err := ParseState(string(f.State)); err != nil {
		return err
	}
	switch {
	case f.OlderThan < 0 || f.NewerThan < 0:
		return fmt.Errorf("%w: OlderThan is %v and NewerThan %v; neither can be negative", fairshard.ErrInvalid, f.OlderThan, f.NewerThan)
	case f.NewerThan > 0 && f.OlderThan >= f.NewerThan:
		return fmt.Errorf("%w: no job is both older than %v and newer than %v", fairshard.ErrInvalid, f.OlderThan, f.NewerThan)
	case f.IDs != nil && len(f.IDs) == 0:
		return fmt.Errorf("%w: the filter's list of IDs is empty; leave it nil to match any job", fairshard.ErrInvalid)
	case len(f.IDs) > maxFilterIDs:
		return fmt.Errorf("%w: the filter has %d IDs, over the limit of %d", fairshard.ErrInvalid, len(f.IDs), maxFilterIDs)
	}
	for _, id := range f.IDs {
		if _, _, ok := shard.ParseJobID(id); !ok {
			return fmt.Errorf("%w: %.64q is not a job's ID as receipts have them", fairshard.ErrInvalid, id)
		}
	}
	if f.Tenant != nil {
		return tenant.CheckName(*f.Tenant)
	}
	return nil
}

// byContent reports whether the filter asks about anything that only a job's record says, its age aside.
func (f *Filter) byContent() bool {
	return f.Kind != "" || f.Key != "" || f.Error != "" || f.ErrorGroup != ""
}

// byCounts reports whether counters say how many jobs match.
func (f *Filter) byCounts() bool {
	return !f.byContent() && f.OlderThan == 0 && f.NewerThan == 0 && len(f.IDs) == 0
}

// states returns those in order that the filter allows.
func (f *Filter) states(order []State) []State {
	if f.State != "" {
		return []State{f.State}
	}
	return order
}

// matcher is a filter at one moment.
type matcher struct {
	Filter
	// earliest and latest are the times, in microseconds, that the ages allow.
	earliest, latest int64
	lowerError       string
}

func newMatcher(f Filter, now time.Time) matcher {
	m := matcher{Filter: f, latest: shard.MaxMark, lowerError: strings.ToLower(f.Error)}
	if f.OlderThan > 0 {
		m.latest = now.Add(-f.OlderThan).UnixMicro()
	}
	if f.NewerThan > 0 {
		m.earliest = now.Add(-f.NewerThan).UnixMicro()
	}
	return m
}

func (m *matcher) matches(s *spot) bool {
	r, at := s.record, s.At
	if s.state != Dead {
		at = r.Enqueued.UnixMicro()
	}
	return at >= m.earliest && at <= m.latest &&
		(m.State == "" || s.state == m.State) &&
		(m.Tenant == nil || r.Tenant == *m.Tenant) &&
		(m.Kind == "" || r.Kind == m.Kind) &&
		(m.Key == "" || r.Key == m.Key) &&
		(m.Error == "" || strings.Contains(strings.ToLower(r.Error), m.lowerError)) &&
		(m.ErrorGroup == "" || errorPattern(r.Error) == m.ErrorGroup)
}
