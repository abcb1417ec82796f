package consumer

import (
	"context"
	"sync"
)

// keepTime enqueues the jobs of the queue's cron schedules. Like the other chores, it falls to two consumers.
func (s *source) keepTime(ctx context.Context) {
	var visits sync.WaitGroup
	defer visits.Wait()
	ticker := s.store.NewTicker()
	for pause(ctx, choreInterval) {
		if s.onDuty() {
			ticker.Tick(ctx, &visits, func(err error) {
				s.engine.options.Logger.Warn("cannot enqueue cron jobs; will retry", "queue", s.store.Name(), "error", err)
			})
		}
	}
}
