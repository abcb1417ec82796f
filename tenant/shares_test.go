package tenant_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fairshard/fairshard/tenant"
)

// serveQueues gives out a period of worker time a job at a time, and returns each queue's part of it.
func serveQueues(t *testing.T, s *tenant.Shares, jobs []time.Duration, period time.Duration, busy func(int) bool) []float64 {
	t.Helper()
	parts := make([]float64, len(jobs))
	for spent := time.Duration(0); spent < period; {
		s.Update(busy)
		queue, found := s.Next(0, busy)
		if !found {
			t.Fatal("no queue is next, though one has work")
		}
		s.Charge(queue, jobs[queue])
		spent, parts[queue] = spent+jobs[queue], parts[queue]+float64(jobs[queue])/float64(period)
	}
	return parts
}

func everyQueue(int) bool { return true }

func TestQueuesShareWorkerTimeByWeightWhateverCameBefore(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s tenant.Shares
		weights, jobs, sum := make([]int, 2+random.IntN(4)), []time.Duration{}, 0
		for i := range weights {
			weights[i] = 1 + random.IntN(9)
			s.Add(weights[i])
			jobs, sum = append(jobs, time.Duration(1+random.IntN(100))*time.Millisecond), sum+weights[i]
		}
		absent := random.IntN(len(weights))
		serveQueues(t, &s, jobs, time.Minute, func(queue int) bool { return queue != absent })
		for i, part := range serveQueues(t, &s, jobs, time.Minute, everyQueue) {
			if want := float64(weights[i]) / float64(sum); math.Abs(part-want) > 0.01 {
				t.Errorf("seed %d: queue %d had %.3f of the time, want %.3f", seed, i, part, want)
			}
		}
	}
}

func TestQueueRunsAheadOfABusyOneOnlyByTheSlack(t *testing.T) {
	var s tenant.Shares
	s.Add(1)
	s.Add(1)
	s.Update(everyQueue)
	s.Charge(0, time.Second)
	for slack, want := range map[time.Duration]bool{time.Second / 2: false, 2 * time.Second: true} {
		if _, found := s.Next(slack, func(queue int) bool { return queue == 0 }); found != want {
			t.Errorf("a second ahead, with a slack of %v, it may run: %t", slack, found)
		}
	}
}
