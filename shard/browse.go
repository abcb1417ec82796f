package shard

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/fairshard/fairshard/cluster"
)

// MaxMark is later than any time or order that a [Mark] can have.
const MaxMark = never

var (
	timelineScript = loadScript("timeline")
	claimsScript   = loadScript("claims")
	segmentsScript = loadScript("segments")
	linesScript    = loadScript("lines")
	recordsScript  = loadScript("records")
	catchUpScript  = loadScript("catch_up")
)

// Mark is a job's place among others in its state.
type Mark struct {
	// At is a time in microseconds for a scheduled or dead job, and otherwise a number that grows along the order.
	At  int64
	Ref Ref
}

// Compare orders marks by At, then by Ref.
func (m Mark) Compare(other Mark) int {
	if m.At != other.At {
		return cmp.Compare(m.At, other.At)
	}
	return cmp.Compare(m.Ref, other.Ref)
}

// Stretch names a part of the scheduled jobs or the dead letters.
type Stretch struct {
	State     State
	Backwards bool
	// The stretch starts past After, and ends with the jobs at Stop.
	After Mark
	Stop  int64
	// Count is how many jobs to examine, up to 2,000. With Tenant set, only that tenant's are kept.
	Count  int
	Tenant *string
}

// Timeline returns the jobs in a stretch. If Count cut it short, rest is where to go on after.
func (sh *Shard) Timeline(ctx context.Context, stretch Stretch) (marks []Mark, rest *Mark, err error) {
	args := append(sh.store.arguments(8), string(stretch.State))
	args.flag(stretch.Backwards)
	args.number(stretch.After.At)
	args.text(string(stretch.After.Ref))
	args.number(stretch.Stop)
	args.count(stretch.Count)
	args.flag(stretch.Tenant != nil)
	args.text(*cmp.Or(stretch.Tenant, new("")))
	r, err := sh.visit(ctx, timelineScript, args)
	if err != nil || r.empty() {
		return nil, nil, err
	}
	more := r.count() == 1
	for !r.empty() {
		marks = append(marks, Mark{Ref: Ref(r.text()), At: r.number()})
	}
	if more {
		rest = &marks[len(marks)-1]
	}
	return marks[:len(marks)-1], rest, nil
}

// Claim is a running job.
type Claim struct {
	Mark
	Tenant, Consumer string
}

// Claims returns the shard's running jobs, in the order in which they were claimed.
func (sh *Shard) Claims(ctx context.Context) ([]Claim, error) {
	r, err := sh.visit(ctx, claimsScript, sh.store.arguments(0))
	if err != nil {
		return nil, err
	}
	var claims []Claim
	for _, text := range r.values {
		entry := parseEntry(text)
		order, _, _ := strings.Cut(text, " ")
		claim := Claim{Mark: Mark{At: parseInt(order)}, Tenant: entry.Tenant(), Consumer: entry.Consumer()}
		for i := range entry.Len() {
			claim.Ref = entry.Ref(i)
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b Claim) int { return a.Compare(b.Mark) })
	return claims, nil
}

// Segment is one of the lists that make up a tenant's lanes.
type Segment struct {
	Tenant       string
	Lane, Number int
}

// Segments returns the lists that may hold the tenant's waiting jobs, in the order in which they are claimed from.
func (t *TenantState) Segments() (segments []Segment) {
	for lane := 1; lane <= 3 && t.Waiting > 0; lane++ {
		for number := t.lanes[2*lane-2]; number <= t.lanes[2*lane-1]; number++ {
			segments = append(segments, Segment{t.Name, lane, int(number)})
		}
	}
	return segments
}

// ReadSegments returns the references in each of the first few segments: at least one, and as many as is quick. They
// include those of jobs that were cancelled.
func (sh *Shard) ReadSegments(ctx context.Context, segments []Segment) ([][]Ref, error) {
	segments = segments[:min(len(segments), 512)]
	args := sh.store.arguments(1 + 3*len(segments))
	args.count(len(segments))
	for _, segment := range segments {
		args.text(segment.Tenant, strconv.Itoa(segment.Lane), strconv.Itoa(segment.Number))
	}
	r, err := sh.visit(ctx, segmentsScript, args)
	if err != nil {
		return nil, err
	}
	lists := make([][]Ref, max(1, len(r.values)))
	for i, joined := range r.values {
		for ; joined != ""; joined = joined[refLength:] {
			lists[i] = append(lists[i], Ref(joined[:refLength]))
		}
	}
	return lists, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// globUnder returns the pattern for the keys that start with a prefix.
func globUnder(prefix string) string { return globEscaper.Replace(prefix) + "*" }

// Line names the line of jobs behind a tenant's key. With the key "", it is how all the tenant's lines start.
func (sh *Shard) Line(name, key string) string {
	return sh.keys.Prefix + "line:" + strconv.Itoa(len(name)) + ":" + name + ":" + key
}

// FindLines returns the shard's lines in a page of its node's keys, sorted. Cursors are as for [Shard.Census].
func (sh *Shard) FindLines(ctx context.Context, cursor string) (lines []string, next string, err error) {
	r, err := sh.visit(ctx, linesScript, append(sh.store.arguments(3), "find", toCursor(cursor), globUnder(sh.keys.Prefix+"line:")))
	if err != nil {
		return nil, "", err
	}
	next = fromCursor(r.text())
	slices.Sort(r.values)
	return r.values, next, nil
}

// Follower is a job that waits behind a key.
type Follower struct {
	Mark
	Line string
}

// ReadLines returns the jobs in some lines, starting past a place in the first. If more is set, it stopped short.
func (sh *Shard) ReadLines(ctx context.Context, lines []string, after int64) (followers []Follower, more bool, err error) {
	args := append(sh.store.arguments(3+len(lines)), "read")
	args.number(after)
	args.list(lines)
	r, err := sh.visit(ctx, linesScript, args)
	if err != nil {
		return nil, false, err
	}
	for more = r.count() == 1; !r.empty(); {
		followers = append(followers, Follower{Line: lines[r.count()], Mark: Mark{At: r.number(), Ref: Ref(r.text())}})
	}
	return followers, more, nil
}

// Records calls visit with the position, record and payload size of each job that exists. Unless whole is set, the
// record may lack its payload. The caller bounds the jobs' number and bytes.
func (sh *Shard) Records(ctx context.Context, refs []Ref, whole bool, visit func(i int, record *Record, size int)) error {
	args := sh.store.arguments(2 + len(refs))
	args.flag(whole)
	args.count(len(refs))
	for _, ref := range refs {
		args.text(string(ref))
	}
	r, err := sh.visit(ctx, recordsScript, args)
	if err != nil {
		return err
	}
	records := make([]Record, len(refs))
	for i := range records {
		if text, cut := r.text(), r.count(); text != "" {
			if err := records[i].Decode(text); err != nil {
				return err
			}
			visit(i, &records[i], len(records[i].Payload)+cut)
		}
	}
	return nil
}

// CatchUp moves to their lanes some of the jobs that [Stats] count as waiting and no consumer has yet put there:
// those that have come due, and those that another program pushed. It reports whether more are left.
func (sh *Shard) CatchUp(ctx context.Context) (more bool, err error) {
	call := cluster.Call{Script: catchUpScript, Args: append(sh.store.arguments(1), new(pager).turnPage())}
	r, err := sh.run(ctx, sh.store.client.Once, call, false)
	if err != nil {
		return false, err
	}
	return r.count() == 1, nil
}
