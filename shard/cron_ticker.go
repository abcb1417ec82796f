package shard

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fairshard/fairshard/internal/crontab"
)

// The headers of a job that a schedule made: the schedule's name, and its tick in RFC 3339.
const (
	HeaderCron = "fairshard-cron"
	HeaderTick = "fairshard-tick"
)

const (
	// catchUp is how late a tick may be and still get a job of its own.
	catchUp = time.Minute
	// roundInterval is the longest that a shard goes unvisited, in case news was lost or a failover undid a tick.
	roundInterval = 20 * time.Second
	visitTimeout  = 10 * time.Second
)

var cronTickScript = loadScript("cron_tick")

// Ticker turns a queue's schedules into jobs. Any number may run at once, in any processes.
type Ticker struct {
	store *Store

	mu     sync.Mutex
	shards []tickerShard
}

type tickerShard struct {
	news     string
	visitAt  time.Time // by Redis's clock
	visiting bool
	failedAt time.Time
}

// NewTicker returns a ticker that has yet to visit any shard.
func (s *Store) NewTicker() *Ticker {
	return &Ticker{store: s, shards: make([]tickerShard, len(s.shards))}
}

// Tick starts a visit to each shard that may have a tick due, and does not wait for them, so that a shard in trouble
// holds up no other. With nothing due it makes one call. It reports a shard's failures once a minute at most.
func (t *Ticker) Tick(ctx context.Context, visits *sync.WaitGroup, report func(error)) {
	news := map[int]string{}
	r, err := t.store.cronNews(ctx)
	for err == nil && !r.empty() {
		index := r.count()
		news[index] = r.text()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.store.Now()
	for index := range t.shards {
		state := &t.shards[index]
		latest := cmp.Or(news[index], state.news)
		if state.visiting || latest == state.news && now.Before(state.visitAt) {
			continue
		}
		state.visiting, state.news = true, latest
		visits.Go(func() {
			visitAt, err := t.store.shards[index].tick(ctx)
			t.mu.Lock()
			state.visiting, state.visitAt = false, visitAt
			tell := err != nil && ctx.Err() == nil && time.Since(state.failedAt) > time.Minute
			if tell {
				state.failedAt = time.Now()
			}
			t.mu.Unlock()
			if tell {
				report(fmt.Errorf("shard %d: %w", index, err))
			}
		})
	}
}

// tick enqueues a job for each tick that is due, and returns when to come again. It passes over a schedule that this
// process cannot read, such as one whose time zone it lacks, and leaves it due for another.
func (sh *Shard) tick(ctx context.Context) (time.Time, error) {
	var (
		ticks        arguments
		count, skips int
		unreadable   error
		pages        pager
	)
	for {
		call, cancel := context.WithTimeout(ctx, visitTimeout)
		r, err := sh.visit(call, cronTickScript, append(append(sh.store.arguments(2+len(ticks)), strconv.Itoa(skips), strconv.Itoa(count)), ticks...))
		cancel()
		if err != nil {
			return time.Time{}, err
		}
		now, earliest := sh.store.Now(), r.time()
		if r.empty() {
			if round := now.Add(roundInterval); earliest.IsZero() || earliest.After(round) {
				earliest = round
			}
			return earliest, unreadable
		}
		for ticks, count = ticks[:0], 0; !r.empty(); {
			cron, err := readCron(r)
			if err == nil {
				err = cron.appendTick(&ticks, &pages, now)
			}
			if err != nil {
				skips, unreadable = skips+1, err
				continue
			}
			count++
		}
	}
}

func (c *Cron) appendTick(args *arguments, pages *pager, now time.Time) error {
	schedule, err := crontab.Parse(c.Spec, c.Zone)
	if err != nil {
		return fmt.Errorf("schedule %.64q of %.64q: %w", c.Name, c.Record.Tenant, err)
	}
	after := c.Next
	if missed := now.Add(-catchUp); missed.After(after) {
		after = missed
	}
	job := c.Record
	if job.Headers == nil {
		job.Headers = make(map[string]string, 2)
	}
	job.Headers[HeaderCron], job.Headers[HeaderTick] = c.Name, c.Next.UTC().Format(time.RFC3339)
	job.Enqueued, job.Ready = now, now
	record := job.Encode()
	var ref strings.Builder
	pages.appendRef(&ref, len(record))

	args.text(c.id, c.version)
	args.number(c.Next.UnixMicro())
	args.number(schedule.Next(c.Next, after).UnixMicro())
	args.text(job.Tenant, ref.String(), record)
	return nil
}
