package shard

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/internal/crontab"
	"github.com/fairshard/fairshard/tenant"
)

const newsTimeout = 500 * time.Millisecond

var (
	cronSetScript    = loadScript("cron_set")
	cronDeleteScript = loadScript("cron_delete")
	cronListScript   = loadScript("cron_list")
	cronNewsScript   = loadScript("cron_news")
)

// Cron is a stored schedule. Its tenant is its record's.
type Cron struct {
	Name, Spec, Zone string
	Record           Record
	// Last is the latest tick that has had its job, or zero.
	Last, Next time.Time

	id, version string
}

func cronID(name, schedule string) string {
	return strconv.Itoa(len(name)) + ":" + name + ":" + schedule
}

// SetCron stores a schedule on its tenant's home shard, replacing any of that name.
func (s *Store) SetCron(ctx context.Context, cron *Cron) error {
	schedule, err := crontab.Parse(cron.Spec, cron.Zone)
	if err != nil {
		return fmt.Errorf("%w: %w", tenant.ErrInvalid, err)
	}
	sh, version := s.Home(cron.Record.Tenant), randomName(13)
	for after := s.Now(); !after.IsZero(); {
		args := append(s.arguments(7), cronID(cron.Record.Tenant, cron.Name), cron.Spec, cron.Zone, cron.Record.Encode(), version)
		args.number(after.UnixMicro())
		args.number(schedule.Next(after.Truncate(time.Second), after).UnixMicro())
		r, err := sh.write(ctx, cronSetScript, args)
		if err != nil {
			return err
		}
		after = r.time()
	}
	// Without the news, consumers find the schedule on their next round.
	_, _ = s.cronNews(ctx, strconv.Itoa(sh.index), version)
	return nil
}

func (s *Store) cronNews(ctx context.Context, announcement ...string) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, newsTimeout)
	defer cancel()
	return s.onHub(ctx, cronNewsScript, append(s.arguments(2), announcement...), cluster.ConfirmOff)
}

// DeleteCrons removes those of the named schedules that the tenant has. The caller bounds their number.
func (s *Store) DeleteCrons(ctx context.Context, name string, schedules ...string) error {
	args := s.arguments(1 + len(schedules))
	args.count(len(schedules))
	for _, schedule := range schedules {
		args.text(cronID(name, schedule))
	}
	_, err := s.Home(name).write(ctx, cronDeleteScript, args)
	return err
}

// Crons returns a page of the shard's schedules, or with only set, of that tenant's, in order of name. after is nil
// or the last of the page before. The page past the end is empty.
func (sh *Shard) Crons(ctx context.Context, only *string, after *Cron) ([]Cron, error) {
	from, to := "-", "+"
	if only != nil {
		stem := cronID(*only, "")
		from, to = "["+stem, "("+strings.TrimSuffix(stem, ":")+";"
	}
	if after != nil {
		from = "(" + after.id
	}
	r, err := sh.visit(ctx, cronListScript, append(sh.store.arguments(2), from, to))
	if err != nil {
		return nil, err
	}
	var page []Cron
	for !r.empty() {
		cron, err := readCron(r)
		if err != nil {
			return nil, err
		}
		page = append(page, cron)
	}
	return page, nil
}

func readCron(r *reply) (Cron, error) {
	cron := Cron{id: r.text(), Spec: r.text(), Zone: r.text()}
	err := cron.Record.Decode(r.text())
	cron.version, cron.Last, cron.Next = r.text(), r.time(), r.time()
	if err != nil {
		return cron, fmt.Errorf("schedule %.128q: %w", cron.id, err)
	}
	cron.Name = strings.TrimPrefix(cron.id, cronID(cron.Record.Tenant, ""))
	return cron, nil
}
