package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/fairshard/fairshard"
)

const (
	defaultPageJobs = 50
	maxPageJobs     = 1000
	maxPageBytes    = 32 << 20

	// A summary stops looking after searchTime, of which it may spend catchUpTime on catching up.
	searchTime  = 150 * time.Millisecond
	catchUpTime = 30 * time.Millisecond
)

// Page says which part of a listing to return.
type Page struct {
	// Limit is up to 1,000 jobs. The default is 50.
	Limit int
	// Cursor is "", or the Next of an earlier page of the same filter.
	Cursor string
	// Payloads asks for the jobs' payloads and headers. The page then ends at about 32 MiB.
	Payloads bool
}

// Listing is a page of jobs.
type Listing struct {
	Jobs []Job `json:"jobs"`
	// Next is the cursor of the next page, or "" if this is the last.
	Next    string `json:"next,omitempty"`
	Missing []int  `json:"missing,omitempty"`
}

// List returns a page of the jobs that match: running, then waiting (tenant by tenant, in the order of claiming),
// blocked (key by key), scheduled (soonest first) and dead (newest first).
//
// It answers quickly however few jobs match, so a page may be short or empty and yet not be the last. A job that
// changes its state between pages may be listed twice, or not at all.
func (q *Queue) List(ctx context.Context, f Filter, page Page) (Listing, error) {
	listing, err := q.list(ctx, f, page)
	return listing, failed(fmt.Sprintf("list jobs of %q", q.Name()), err)
}

func (q *Queue) list(ctx context.Context, f Filter, page Page) (Listing, error) {
	if page.Limit < 0 || page.Limit > maxPageJobs {
		return Listing{}, fmt.Errorf("%w: the limit is %d jobs; use 1 to %d", fairshard.ErrInvalid, page.Limit, maxPageJobs)
	}
	states := f.states(listOrder)
	first, from, err := parseCursor(page.Cursor, len(states))
	if err != nil {
		return Listing{}, err
	}
	s, err := q.begin(ctx, f, time.Now().Add(catchUpTime))
	if err != nil {
		return Listing{}, err
	}
	l := lister{search: s, page: page, deadline: time.Now().Add(searchTime), jobs: []Job{}}
	l.page.Limit = cmp.Or(page.Limit, defaultPageJobs)
	visit := func(spots []spot, reached place) error { return l.visit(ctx, spots, reached) }

	if len(f.IDs) > 0 {
		err = s.walkIDs(ctx, s.shards, from, visit)
	}
	for l.stage = first; len(f.IDs) == 0 && l.stage < len(states) && err == nil; l.stage, from = l.stage+1, (place{}) {
		state := states[l.stage]
		err = s.walk(ctx, s.having(state), state, state == Dead, from, visit)
	}
	if errors.Is(err, errEnough) {
		return Listing{Jobs: l.jobs, Next: l.cursor, Missing: s.missing}, nil
	} else if err != nil {
		return Listing{}, err
	}
	return Listing{Jobs: l.jobs, Missing: s.missing}, nil
}

// lister fills a page.
type lister struct {
	*search
	page     Page
	deadline time.Time

	stage  int // which of the filter's states is being walked
	jobs   []Job
	bytes  int
	cursor string // past every job that has been listed or passed over
}

// visit looks for one job more than fit, so that a full page is known to be the last.
func (l *lister) visit(ctx context.Context, spots []spot, reached place) error {
	size := min(l.page.Limit+1, chunkJobs)
	if l.byContent() {
		size = chunkJobs
	}
	for chunk := range chunks(spots, size) {
		matches, err := l.sift(ctx, chunk, l.page.Payloads)
		if err != nil {
			return err
		}
		for i := range matches {
			if len(l.jobs) == l.page.Limit || l.bytes >= maxPageBytes {
				return errEnough
			}
			job := describe(&matches[i], l.page.Payloads)
			l.jobs, l.bytes, l.cursor = append(l.jobs, job), l.bytes+len(job.Payload), formatCursor(l.stage, matches[i].place)
		}
		if err := l.pass(chunk[len(chunk)-1].place); err != nil {
			return err
		}
	}
	return l.pass(reached)
}

func (l *lister) pass(reached place) error {
	if l.cursor = formatCursor(l.stage, reached); time.Now().After(l.deadline) {
		return errEnough
	}
	return nil
}

const cursorFormat = "%d %d %d %d %d %q %q %q"

func formatCursor(stage int, p place) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorFormat, stage, p.index, p.lane, p.number, p.At, p.Ref, p.name, p.scan))
}

func parseCursor(cursor string, stages int) (stage int, p place, err error) {
	if cursor == "" {
		return 0, p, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err == nil {
		_, err = fmt.Sscanf(string(text), cursorFormat, &stage, &p.index, &p.lane, &p.number, &p.At, &p.Ref, &p.name, &p.scan)
	}
	if err == nil {
		_, err = strconv.ParseUint(cmp.Or(p.scan, "0"), 10, 64)
	}
	if err != nil || stage >= stages || min(stage, p.index) < 0 {
		return 0, p, fmt.Errorf("%w: %.64q is not a cursor of this listing", fairshard.ErrInvalid, cursor)
	}
	return stage, p, nil
}
