package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fairshard/fairshard/shard"
)

const (
	firstStretch = 64
	maxStretch   = 2000
)

// place is a position in the order of one state's jobs, from which a walk can go on. The zero place is the start.
type place struct {
	shard.Mark
	// Waiting and blocked jobs go shard by shard. name is then the tenant, or the line.
	index        int
	name         string
	lane, number int    // of a waiting job's segment
	scan         string // the cursor that found a blocked job's line
}

// visitor is given the next jobs of a walk, which may be none, and the place reached after them.
type visitor func(spots []spot, reached place) error

// errEnough is how a visitor ends a walk.
var errEnough = errors.New("enough")

// walk visits the shards' jobs in a state, in order, from after a place. Only its tenant, and the age of dead letters,
// are sure to match the filter. Each job that stays in the state throughout is visited once.
func (s *search) walk(ctx context.Context, shards []*shard.Shard, state State, backwards bool, from place, visit visitor) error {
	switch state {
	case Running:
		return s.walkClaims(ctx, shards, from, visit)
	case Scheduled, Dead:
		return s.walkTimeline(ctx, shards, state, backwards, from, visit)
	}
	walkShard := s.walkLanes
	if state == Blocked {
		walkShard = s.walkLines
	}
	for _, sh := range shards {
		if sh.Index() > from.index {
			from = place{index: sh.Index()}
		}
		if sh.Index() == from.index {
			if err := walkShard(ctx, sh, from, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) walkClaims(ctx context.Context, shards []*shard.Shard, from place, visit visitor) error {
	found := make([][]spot, s.q.Shards())
	err := s.everywhere(ctx, shards, func(ctx context.Context, sh *shard.Shard) error {
		claims, err := sh.Claims(ctx)
		for _, claim := range claims {
			if claim.Compare(from.Mark) > 0 && (s.Tenant == nil || claim.Tenant == *s.Tenant) {
				found[sh.Index()] = append(found[sh.Index()], spot{place: place{Mark: claim.Mark}, state: Running, shard: sh, consumer: claim.Consumer})
			}
		}
		return err
	})
	spots := slices.Concat(found...)
	if err != nil || len(spots) == 0 {
		return err
	}
	slices.SortFunc(spots, func(a, b spot) int { return a.Compare(b.Mark) })
	return visit(spots, spots[len(spots)-1].place)
}

// walkTimeline merges the shards' sets by time. Each round reads a stretch of them all, and can trust what lies before
// the earliest point at which one of them was cut short.
func (s *search) walkTimeline(ctx context.Context, shards []*shard.Shard, state State, backwards bool, from place, visit visitor) error {
	stretch, err := s.wholeStretch(ctx, shards, state, backwards)
	if err != nil {
		return err
	}
	if from.Ref != "" {
		stretch.After = from.Mark
	}
	compare := shard.Mark.Compare
	if backwards {
		compare = func(a, b shard.Mark) int { return b.Compare(a) }
	}
	for stretch.Count = firstStretch; ; stretch.Count = min(2*stretch.Count, maxStretch) {
		marks, rests := make([][]shard.Mark, s.q.Shards()), make([]*shard.Mark, s.q.Shards())
		err := s.everywhere(ctx, shards, func(ctx context.Context, sh *shard.Shard) (err error) {
			marks[sh.Index()], rests[sh.Index()], err = sh.Timeline(ctx, stretch)
			return err
		})
		if err != nil {
			return err
		}
		var limit *shard.Mark
		for _, rest := range rests {
			if rest != nil && (limit == nil || compare(*rest, *limit) < 0) {
				limit = rest
			}
		}
		var spots []spot
		for _, sh := range shards {
			for _, mark := range marks[sh.Index()] {
				if limit == nil || compare(mark, *limit) <= 0 {
					spots = append(spots, spot{place: place{Mark: mark}, state: state, shard: sh})
				}
			}
		}
		slices.SortFunc(spots, func(a, b spot) int { return compare(a.Mark, b.Mark) })
		if limit == nil && len(spots) == 0 {
			return nil
		} else if limit == nil {
			return visit(spots, spots[len(spots)-1].place)
		}
		if err := visit(spots, place{Mark: *limit}); err != nil {
			return err
		}
		stretch.After = *limit
	}
}

func (s *search) wholeStretch(ctx context.Context, shards []*shard.Shard, state State, backwards bool) (shard.Stretch, error) {
	stretch := shard.Stretch{State: state, Backwards: backwards, Stop: shard.MaxMark, Tenant: s.Tenant}
	if state == Scheduled {
		return stretch, nil
	}
	if backwards {
		stretch.After.At, stretch.Stop = s.latest+1, s.earliest
		return stretch, nil
	}
	// A redrive must not go on to meet the jobs that it sent off, dead again.
	newest := make([]int64, s.q.Shards())
	err := s.everywhere(ctx, shards, func(ctx context.Context, sh *shard.Shard) error {
		marks, _, err := sh.Timeline(ctx, shard.Stretch{State: Dead, Backwards: true, After: shard.Mark{At: shard.MaxMark}, Count: 1})
		if len(marks) > 0 {
			newest[sh.Index()] = marks[0].At
		}
		return err
	})
	stretch.After.At, stretch.Stop = s.earliest, min(s.latest, slices.Max(newest))
	return stretch, err
}

func compareSegments(a, b shard.Segment) int {
	return cmp.Or(strings.Compare(a.Tenant, b.Tenant), a.Lane-b.Lane, a.Number-b.Number)
}

// walkLanes reads each segment whole, because positions in one shift as consumers take from it.
func (s *search) walkLanes(ctx context.Context, sh *shard.Shard, from place, visit visitor) error {
	segments, err := s.segments(ctx, sh)
	if err != nil {
		return err
	}
	first := shard.Segment{Tenant: from.name, Lane: from.lane, Number: from.number}
	start, _ := slices.BinarySearchFunc(segments, first, compareSegments)
	for segments = segments[start:]; len(segments) > 0; {
		lists, err := within(ctx, s.q.timeout, func(ctx context.Context) ([][]shard.Ref, error) { return sh.ReadSegments(ctx, segments) })
		if err != nil {
			return err
		}
		var spots []spot
		for i, list := range lists {
			if segments[i] == first {
				list = list[slices.Index(list, from.Ref)+1:] // If it has been claimed, so have all before it.
			}
			here := place{index: sh.Index(), name: segments[i].Tenant, lane: segments[i].Lane, number: segments[i].Number}
			spots = slices.Grow(spots, len(list))
			for _, here.Ref = range list {
				spots = append(spots, spot{place: here, state: Waiting, shard: sh})
			}
		}
		if segments = segments[len(lists):]; len(spots) > 0 {
			if err := visit(spots, spots[len(spots)-1].place); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) segments(ctx context.Context, sh *shard.Shard) (segments []shard.Segment, err error) {
	if s.Tenant != nil {
		t, err := within(ctx, s.q.timeout, func(ctx context.Context) (shard.TenantReport, error) { return reportOn(ctx, sh, *s.Tenant) })
		return t.Segments(), err
	}
	err = census(ctx, sh, s.q.timeout, func(t shard.TenantState) { segments = append(segments, t.Segments()...) })
	slices.SortFunc(segments, compareSegments)
	return slices.Compact(segments), err
}

// walkLines has to scan the node's keys, unless the filter names the line: nothing else lists them.
func (s *search) walkLines(ctx context.Context, sh *shard.Shard, from place, visit visitor) error {
	if s.Tenant != nil && s.Key != "" {
		return s.readLines(ctx, sh, []string{sh.Line(*s.Tenant, s.Key)}, from, visit)
	}
	seen, stem := map[string]bool{}, ""
	if s.Tenant != nil {
		stem = sh.Line(*s.Tenant, "")
	}
	for {
		var lines []string
		next, err := within(ctx, s.q.timeout, func(ctx context.Context) (next string, err error) {
			lines, next, err = sh.FindLines(ctx, from.scan)
			return next, err
		})
		if err != nil {
			return err
		}
		lines = slices.DeleteFunc(lines, func(line string) bool {
			skip := seen[line] || line < from.name || !strings.HasPrefix(line, stem)
			if !skip {
				seen[line] = true
			}
			return skip
		})
		if err := s.readLines(ctx, sh, lines, from, visit); err != nil || next == "" {
			return err
		}
		from = place{index: sh.Index(), scan: next}
		if err := visit(nil, from); err != nil {
			return err
		}
	}
}

func (s *search) readLines(ctx context.Context, sh *shard.Shard, lines []string, from place, visit visitor) error {
	for more := len(lines) > 0; more; {
		if lines[0] != from.name {
			from.At = 0
		}
		var followers []shard.Follower
		err := s.q.step(ctx, func(ctx context.Context) (err error) {
			followers, more, err = sh.ReadLines(ctx, lines, from.At)
			return err
		})
		if err != nil || len(followers) == 0 {
			return err
		}
		spots := make([]spot, len(followers))
		for i, follower := range followers {
			from.name, from.Mark = follower.Line, follower.Mark
			spots[i] = spot{place: from, state: Blocked, shard: sh}
		}
		if err := visit(spots, from); err != nil {
			return err
		}
		lines = lines[slices.Index(lines, from.name):]
	}
	return nil
}

func (s *search) shardsOfIDs() []*shard.Shard {
	named := map[int]bool{}
	for _, id := range s.IDs {
		index, _, _ := shard.ParseJobID(id)
		named[index] = true
	}
	return slices.DeleteFunc(slices.Clone(s.shards), func(sh *shard.Shard) bool { return !named[sh.Index()] })
}

// walkIDs visits the jobs on the shards that the filter names, whatever their state, in its order. A place's index
// counts the IDs that are done.
func (s *search) walkIDs(ctx context.Context, shards []*shard.Shard, from place, visit visitor) error {
	seen := map[string]bool{}
	for i, id := range s.IDs {
		index, _, _ := shard.ParseJobID(id)
		skip := seen[id] || i < from.index || !slices.ContainsFunc(shards, func(sh *shard.Shard) bool { return sh.Index() == index })
		if seen[id] = true; skip {
			continue
		}
		sh, found, err := s.q.find(ctx, JobRef{ID: id})
		if err == nil && exists(&found) {
			named := spotOf(sh, &found)
			named.index = i + 1
			err = visit([]spot{named}, named.place)
		}
		if err != nil && !errors.Is(err, shard.ErrNoJob) {
			return err
		}
	}
	return nil
}
