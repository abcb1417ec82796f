package consumer

import (
	"sync"
	"time"

	"github.com/fairshard/fairshard/shard"
)

type stage uint8

const (
	waiting stage = iota
	working
	retired
)

// run is claimed jobs of one tenant, for one worker to do in a row.
type run struct {
	link      *link
	claimed   shard.Entry
	records   []string
	bytes     int
	limiting  bool
	claimedAt time.Duration
	clock     int64 // Redis's time at the engine's epoch, in microseconds

	// Guarded by the engine's lock.
	stage     stage
	order     uint64
	entry     shard.Entry // claimed, until it is cut down to the job in hand
	from      int         // the first job of entry
	load      int
	expected  time.Duration
	charged   time.Duration // for the time since chargedAt
	chargedAt time.Duration
	renewedAt time.Duration
	reviewAt  time.Duration
	place     int // in the review heap
	overdue   bool
	lost      bool
	givenUp   bool // its handler is being abandoned

	// Guarded by mu, which the worker takes without the engine's lock.
	mu        sync.Mutex
	next, end int  // jobs before next have started; none from end on will
	current   *Job // nil until the worker has decoded job next-1
	startedAt time.Duration
	pending   error          // an interruption for a current that is still nil
	endings   []shard.Ending // nil while all are plain acknowledgements
	timed     int
	took      time.Duration
	onTrial   bool
	done      bool // the worker is through, or has been abandoned
}

func newRun(l *link, claim *shard.Run, sentAt, now time.Duration) *run {
	r := &run{
		link: l, claimed: claim.Entry, entry: claim.Entry, records: claim.Records, limiting: claim.Limiting,
		claimedAt: now, clock: l.source.store.Now().UnixMicro() - now.Microseconds(), load: claim.Load,
		expected: claim.Cost, charged: claim.Cost, renewedAt: sentAt, end: len(claim.Records),
	}
	for _, record := range claim.Records {
		r.bytes += len(record)
	}
	return r
}

func (r *run) engine() *engine { return r.link.source.engine }

// setCurrent makes job the one that an interruption reaches.
func (r *run) setCurrent(job *Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current = job; r.pending != nil {
		job.ctx.interrupt(r.pending)
	}
}

// interruptCurrent ends the context of the job in hand. The caller holds mu, and lets no later job start.
func (r *run) interruptCurrent(cause error) {
	if r.pending = cause; r.current != nil {
		r.current.ctx.interrupt(cause)
	}
}

// record notes how the job in hand ended. The caller holds mu.
func (r *run) record(ending shard.Ending, now time.Duration) {
	if ending != (shard.Ending{}) {
		if r.endings == nil {
			r.endings = make([]shard.Ending, r.claimed.Len())
		}
		r.endings[r.next-1] = ending
	}
	r.timed++
	r.took += now - r.startedAt
	r.current, r.startedAt = nil, now
}

// advance records the job in hand, and reports whether there is another, and whether the run is still the worker's.
func (r *run) advance(ending shard.Ending, now time.Duration) (more, owned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done {
		return false, false
	}
	r.record(ending, now)
	if r.done = r.next >= r.end; !r.done {
		r.next++
	}
	return !r.done, true
}

// settlement reports on the entry's jobs, of which the unstarted go back. The caller holds both locks.
func (r *run) settlement() shard.Settlement {
	s := shard.Settlement{Entry: r.entry, Correction: r.took - r.charged, Timed: r.timed, Took: r.took}
	last := r.from + r.entry.Len()
	if r.endings == nil && r.next >= last {
		return s
	}
	s.Endings = make([]shard.Ending, r.entry.Len())
	if r.endings != nil {
		copy(s.Endings, r.endings[r.from:last])
	}
	for i := r.next; i < last; i++ {
		s.Endings[i-r.from] = shard.Returned()
	}
	return s
}

// cut settles all of a working run but the job in hand, and reports false if there is nothing else to it.
func (r *run) cut(now time.Duration) (shard.Settlement, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done || r.entry.Len() == 1 {
		return shard.Settlement{}, false
	}
	inHand, age := r.next-1, max(0, now-r.startedAt)
	s := r.settlement()
	if s.Endings == nil {
		s.Endings = make([]shard.Ending, r.entry.Len())
	}
	s.Endings[inHand], s.Correction = shard.Kept(), s.Correction+age
	r.entry, r.from, r.end = r.entry.Only(inHand), inHand, r.next
	r.timed, r.took, r.charged, r.chargedAt = 0, 0, age, r.startedAt
	return s, true
}

// runQueue is the runs that wait for a worker, in the order claimed.
type runQueue struct {
	list              []*run // includes retired ones, which pop skips
	runs, jobs, bytes int
}

func (q *runQueue) push(r *run) {
	q.list = append(q.list, r)
	q.count(r, 1)
}

func (q *runQueue) count(r *run, sign int) {
	q.runs, q.jobs, q.bytes = q.runs+sign, q.jobs+sign*r.claimed.Len(), q.bytes+sign*r.bytes
	if q.runs == 0 {
		clear(q.list)
		q.list = q.list[:0]
	}
}

func (q *runQueue) pop() *run {
	for len(q.list) > 0 {
		r := q.list[0]
		q.list[0], q.list = nil, q.list[1:]
		if r.stage == waiting {
			q.count(r, -1)
			return r
		}
	}
	return nil
}
