package admin

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/fairshard/fairshard/shard"
)

// One call reads or changes at most this many jobs, or about this many bytes of them.
const (
	chunkJobs  = 256
	chunkBytes = 4 << 20
)

// spot is where a job was seen, and once it has been read, its record.
type spot struct {
	place
	state    State
	shard    *shard.Shard
	consumer string
	record   *shard.Record
	size     int
}

func (s *spot) id() string { return shard.JobID(s.shard.Index(), s.Ref) }

func (s *spot) time() time.Time {
	if s.state == Waiting || s.state == Blocked || s.state == Running {
		return s.record.Ready
	}
	return time.UnixMicro(s.At)
}

func refs(spots []spot) []shard.Ref {
	all := make([]shard.Ref, len(spots))
	for i := range spots {
		all[i] = spots[i].Ref
	}
	return all
}

// chunks cuts spots into pieces of up to the given number of jobs, and about chunkBytes.
func chunks(spots []spot, jobs int) iter.Seq[[]spot] {
	return func(yield func([]spot) bool) {
		for len(spots) > 0 {
			n := 0
			for bytes := 0; n < min(jobs, len(spots)) && bytes < chunkBytes; n++ {
				bytes += spots[n].Ref.Size()
			}
			if !yield(spots[:n:n]) {
				return
			}
			spots = spots[n:]
		}
	}
}

// search is one use of a filter.
type search struct {
	matcher
	q *Queue
	// shards are those that may have a match and have answered, and counts what each had, by its number.
	shards  []*shard.Shard
	counts  []map[State]int64
	missing []int
}

// begin checks a filter, and counts what there is to examine. Given a deadline it serves a summary: it spends no
// longer on catching up, and leaves out shards that are away.
func (q *Queue) begin(ctx context.Context, f Filter, deadline time.Time) (*search, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	s := &search{q: q, matcher: matcher{Filter: f}, shards: q.store.Shards(), counts: make([]map[State]int64, q.Shards())}
	timeout, summary := q.timeout, !deadline.IsZero()
	if summary {
		timeout = q.shardTimeout
	}
	if len(f.IDs) > 0 {
		s.shards = s.shardsOfIDs()
	} else if f.Tenant != nil {
		var err error
		if s.shards, err = within(ctx, timeout, func(ctx context.Context) ([]*shard.Shard, error) { return q.shardsOf(ctx, *f.Tenant) }); err != nil {
			return nil, err
		}
	}

	errs, err := q.poll(ctx, s.shards, func(sh *shard.Shard) (err error) {
		count := func(ctx context.Context) (map[State]int64, error) { return s.count(ctx, sh) }
		if s.counts[sh.Index()], err = within(ctx, timeout, count); err == nil && s.catchUp(ctx, sh, timeout, deadline) {
			s.counts[sh.Index()], err = within(ctx, timeout, count)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.missing = missing(errs); !summary && len(s.missing) > 0 {
		return nil, errs[s.missing[0]]
	}
	s.shards = slices.DeleteFunc(slices.Clone(s.shards), func(sh *shard.Shard) bool { return errs[sh.Index()] != nil })
	s.matcher = newMatcher(f, q.store.Now())
	return s, nil
}

// catchUp reports whether it may have moved jobs. It fails quietly, as for a user who may only read: the jobs are then
// where they were.
func (s *search) catchUp(ctx context.Context, sh *shard.Shard, timeout time.Duration, deadline time.Time) bool {
	if s.State != "" && s.State != Waiting && s.State != Scheduled {
		return false
	}
	for {
		if more, _ := within(ctx, timeout, sh.CatchUp); !more || !deadline.IsZero() && time.Now().After(deadline) {
			return true
		}
	}
}

// count returns a shard's jobs in each state, of the filter's tenant if it has one.
func (s *search) count(ctx context.Context, sh *shard.Shard) (map[State]int64, error) {
	if s.Tenant != nil {
		t, err := reportOn(ctx, sh, *s.Tenant)
		return map[State]int64{Waiting: t.Waiting, Blocked: t.Blocked, Running: t.Running, Scheduled: t.Scheduled, Dead: t.Dead}, err
	}
	all, err := sh.Stats(ctx)
	return map[State]int64{Waiting: all.Waiting - all.Blocked, Blocked: all.Blocked, Running: all.Running, Scheduled: all.Scheduled, Dead: all.Dead}, err
}

// total is how many jobs there were to examine.
func (s *search) total() (total int64) {
	if len(s.IDs) > 0 {
		return int64(len(s.IDs))
	}
	for _, sh := range s.shards {
		for _, state := range s.states(listOrder) {
			total += s.counts[sh.Index()][state]
		}
	}
	return total
}

// having returns the shards that had jobs in a state.
func (s *search) having(state State) []*shard.Shard {
	return slices.DeleteFunc(slices.Clone(s.shards), func(sh *shard.Shard) bool { return s.counts[sh.Index()][state] == 0 })
}

// sift reads the records of a chunk, with whole payloads if that is set, and returns the jobs that exist and match.
func (s *search) sift(ctx context.Context, chunk []spot, whole bool) ([]spot, error) {
	positions, wanted := make([][]int, s.q.Shards()), make([][]shard.Ref, s.q.Shards())
	var shards []*shard.Shard
	for i := range chunk {
		if sh := chunk[i].shard; chunk[i].record == nil {
			if positions[sh.Index()] == nil {
				shards = append(shards, sh)
			}
			positions[sh.Index()], wanted[sh.Index()] = append(positions[sh.Index()], i), append(wanted[sh.Index()], chunk[i].Ref)
		}
	}
	read := slices.Clone(chunk)
	err := s.everywhere(ctx, shards, func(ctx context.Context, sh *shard.Shard) error {
		return sh.Records(ctx, wanted[sh.Index()], whole, func(i int, record *shard.Record, size int) {
			each := &read[positions[sh.Index()][i]]
			each.record, each.size = record, size
		})
	})
	return slices.DeleteFunc(read, func(each spot) bool { return each.record == nil || !s.matches(&each) }), err
}

// everywhere takes one step on all the shards at once, and fails if any does.
func (s *search) everywhere(ctx context.Context, shards []*shard.Shard, do func(context.Context, *shard.Shard) error) error {
	return s.q.step(ctx, func(ctx context.Context) error {
		errs, _ := s.q.poll(ctx, shards, func(sh *shard.Shard) error { return do(ctx, sh) })
		if away := missing(errs); len(away) > 0 {
			return errs[away[0]]
		}
		return nil
	})
}
