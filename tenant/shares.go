package tenant

import "time"

// Shares divides one consumer's worker time between its queues by weight. The zero value has no queues. It is not
// safe for concurrent use.
type Shares struct {
	queues []share
	now    float64
}

type share struct {
	weight float64
	tag    float64 // nanoseconds of worker time, divided by weight
	busy   bool
}

// Add adds a queue. Queues are numbered from 0 in the order added.
func (s *Shares) Add(weight int) { s.queues = append(s.queues, share{weight: float64(weight)}) }

// Charge bills a queue for worker time. A negative cost is a refund.
func (s *Shares) Charge(queue int, cost time.Duration) {
	s.queues[queue].tag += float64(cost) / s.queues[queue].weight
}

// Update records which queues have work waiting. A queue earns no credit while it has none, and keeps no debt for
// time that no other queue wanted.
func (s *Shares) Update(busy func(queue int) bool) {
	contenders, least := 0, 0.0
	for i := range s.queues {
		q := &s.queues[i]
		if !q.busy {
			q.tag = max(q.tag, s.now)
		}
		if q.busy = busy(i); q.busy {
			if contenders++; contenders == 1 || q.tag < least {
				least = q.tag
			}
		}
	}
	if contenders > 0 {
		s.now = max(s.now, least)
	}
	for i := range s.queues {
		if q := &s.queues[i]; contenders == 0 || contenders == 1 && q.busy {
			q.tag = s.now
		}
	}
}

// Next returns the queue that has had the least, among those for which free is true. It returns false if there is
// none, or if that queue is more than slack ahead of one that has work waiting.
func (s *Shares) Next(slack time.Duration, free func(queue int) bool) (int, bool) {
	best := -1
	for i := range s.queues {
		if (best < 0 || s.queues[i].tag < s.queues[best].tag) && free(i) {
			best = i
		}
	}
	if best < 0 {
		return 0, false
	}
	limit := s.queues[best].tag - float64(slack)/s.queues[best].weight
	for _, q := range s.queues {
		if q.busy && q.tag < limit {
			return 0, false
		}
	}
	return best, true
}
