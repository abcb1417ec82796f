package fairshard

import (
	"slices"
	"sync"
	"time"
)

const (
	// gateJobs is the size from which a call is efficient as it is, and does not wait at the gate.
	gateJobs = 64
	// callTime is about how long Redis spends on a small call.
	callTime = 80 * time.Microsecond
	// gateHold is how long a call keeps its place, so that a shard which has fallen silent holds up no other.
	gateHold = 2 * time.Millisecond
)

// gate limits a queue's small calls in flight to the number that fills the round trip. More would only wait inside
// Redis, where they cannot gather jobs; waiting here, they do. On a slow network the gate is always open.
type gate struct {
	mu       sync.Mutex
	quickest time.Duration // of recent calls
	inside   []*outlet
	waiting  []*outlet
	timer    *time.Timer // runs evict
	timing   bool
}

// pass is an outlet's dealings with the gate, guarded by the gate's lock.
type pass struct {
	admitted chan struct{}
	since    time.Time
	alone    bool
}

func newGate() *gate {
	g := &gate{quickest: time.Hour}
	g.timer = time.AfterFunc(time.Hour, g.evict)
	g.timer.Stop()
	return g
}

// enter returns when the outlet may call. It waits for other calls to come back, and never for long.
func (g *gate) enter(o *outlet) {
	g.mu.Lock()
	g.waiting = append(g.waiting, o)
	g.admit(time.Now())
	g.mu.Unlock()
	<-o.pass.admitted
}

// exit follows the call. Only one that succeeded says how long a round trip is.
func (g *gate) exit(o *outlet, succeeded bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if took := now.Sub(o.pass.since); succeeded && o.pass.alone {
		g.quickest = min(took, g.quickest+g.quickest/64)
	} else if succeeded {
		g.quickest = min(took, g.quickest) // It may have queued behind the others, so it is no sign of a slower network.
	}
	g.inside = slices.DeleteFunc(g.inside, func(each *outlet) bool { return each == o })
	g.admit(now)
}

func (g *gate) admit(now time.Time) {
	for len(g.waiting) > 0 && len(g.inside) < max(3, int(g.quickest/callTime)) {
		o := g.waiting[0]
		g.waiting, g.inside = slices.Delete(g.waiting, 0, 1), append(g.inside, o)
		o.pass.since, o.pass.alone = now, len(g.inside) == 1
		o.pass.admitted <- struct{}{}
	}
	if len(g.waiting) > 0 && !g.timing {
		g.timing = true
		g.timer.Reset(gateHold)
	}
}

func (g *gate) evict() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.timing = false
	g.inside = slices.DeleteFunc(g.inside, func(o *outlet) bool { return now.Sub(o.pass.since) >= gateHold })
	g.admit(now)
}
