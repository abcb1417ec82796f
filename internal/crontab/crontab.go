// Package crontab works out when a cron schedule ticks. It does no I/O but to load time zones.
//
// The expression is matched against the wall clock, and this package maps that to instants, so that the rule for
// daylight saving is one rule in every zone, whatever the size and hour of its shift.
package crontab

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/netresearch/go-cron"
)

const (
	maxSpecLength = 1024
	maxInterval   = 10 * 365 * 24 * time.Hour
	allHours      = 1<<24 - 1
	// searchYears covers the rarest date there is: a fifth weekday of February, over a century's missing leap day.
	searchYears = 41

	syntax = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
		cron.Extended | cron.DowOrDom
)

// zones keeps each *time.Location by name, because loading one reads a file.
var zones sync.Map

// Schedule is a parsed expression in a time zone.
type Schedule struct {
	every time.Duration
	wall  *cron.SpecSchedule
	zone  *time.Location
}

// Parse reads a cron expression, a descriptor such as @daily, or @every with a duration. The zone "" is UTC.
func Parse(spec, zone string) (Schedule, error) {
	location, err := loadZone(zone)
	if err != nil {
		return Schedule{}, err
	}
	s := Schedule{zone: location}
	if err := s.parse(spec); err != nil {
		return Schedule{}, fmt.Errorf("schedule %.64q: %w", spec, err)
	}
	return s, nil
}

func (s *Schedule) parse(spec string) (err error) {
	if len(spec) > maxSpecLength {
		return fmt.Errorf("it is %d bytes, over the limit of %d", len(spec), maxSpecLength)
	}
	spec = strings.Join(strings.Fields(spec), " ")
	if strings.Contains(spec, "TZ=") {
		return errors.New("give the time zone as the schedule's Zone, not in the expression")
	}
	if interval, ok := strings.CutPrefix(spec, "@every "); ok {
		if s.every, err = time.ParseDuration(interval); err == nil && (s.every < time.Second || s.every > maxInterval || s.every%time.Second != 0) {
			return errors.New("the interval must be whole seconds, from 1 s to 10 years")
		}
		return err
	}
	parsed, err := cron.MustNewParser(syntax).WithMaxSearchYears(searchYears).Parse(spec)
	if err != nil {
		return err
	}
	if s.wall, _ = parsed.(*cron.SpecSchedule); s.wall != nil {
		s.wall.Location = time.UTC
	}
	if s.wall == nil || s.wall.Next(time.Unix(0, 0)).IsZero() {
		return errors.New("no date matches it")
	}
	return nil
}

func loadZone(name string) (*time.Location, error) {
	if cached, ok := zones.Load(name); ok {
		return cached.(*time.Location), nil //nolint:forcetypeassert // Nothing else is stored.
	}
	if name == "Local" {
		return nil, errors.New(`time zone "Local" differs between machines; name one, such as "Europe/Paris"`)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf(`cannot load time zone %.64q; use a name such as "Europe/Paris", and on a machine with no zone files, import time/tzdata`, name)
	}
	zones.Store(strings.Clone(name), zone)
	return zone, nil
}

// Next returns the first tick later than after. An interval counts from previous, which is no later than after.
//
// When the clocks change, a schedule for every hour keeps to elapsed time. Any other ticks once: at the moment of the
// change for times that are skipped, and on the first pass for those that are repeated.
func (s Schedule) Next(previous, after time.Time) time.Time {
	if s.every > 0 {
		return previous.Add(after.Sub(previous).Truncate(s.every) + s.every)
	}
	setHours := s.wall.Hour&allHours != allHours
	// Each pass covers a period in which the zone has one offset. A wall time is held as if it were in UTC.
	for at := after; ; {
		start, end := at.In(s.zone).ZoneBounds()
		if !end.IsZero() && !end.After(at) {
			end = at.Add(time.Hour) // ZoneBounds can end a leap year a day early.
		}
		offset := s.offset(at)
		from := after.Add(offset)
		if last := start.Add(-time.Second); setHours && !start.IsZero() {
			if shown := last.Add(s.offset(last)); shown.After(from) {
				from = shown
			}
		}
		wall := s.wall.Next(from.UTC())
		if tick := wall.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if setHours && wall.Before(end.Add(s.offset(end))) {
			return end.UTC()
		}
		at, after = end, end.Add(-time.Second)
	}
}

func (s Schedule) offset(at time.Time) time.Duration {
	_, seconds := at.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}
