package consumer

import (
	"log/slog"
	"sync"
	"time"
)

const logsPerSecond = 10

// jobLog logs one kind of event about jobs, but not so often that a tenant whose jobs all fail floods the log.
type jobLog struct {
	mu              sync.Mutex
	second          time.Duration
	logged, skipped int
}

func (j *jobLog) log(job *Job, level slog.Level, message string, attrs ...slog.Attr) {
	l := job.ctx.run.link
	j.mu.Lock()
	if second := l.source.engine.now().Truncate(time.Second); second != j.second {
		j.second, j.logged = second, 0
	}
	if j.logged++; j.logged > logsPerSecond {
		j.skipped++
		j.mu.Unlock()
		return
	}
	if j.skipped > 0 {
		attrs, j.skipped = append(attrs, slog.Int("not_logged", j.skipped)), 0
	}
	j.mu.Unlock()
	l.log(level, message, append(attrs, slog.String("tenant", job.Tenant), slog.String("job", job.ID))...)
}

func (l *link) log(level slog.Level, message string, attrs ...slog.Attr) {
	e := l.source.engine
	attrs = append(attrs, slog.String("queue", l.source.store.Name()), slog.Int("shard", l.shard.Index()))
	e.options.Logger.LogAttrs(e.values, level, message, attrs...)
}

// logLater is log for a caller within the engine's update: a slow logger must not hold the lock.
func (l *link) logLater(level slog.Level, message string, attrs ...slog.Attr) {
	e := l.source.engine
	e.unlogged = append(e.unlogged, func() { l.log(level, message, attrs...) })
}
