package crontab_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/fairshard/fairshard/internal/crontab"
)

func parse(t *testing.T, spec, zone string) crontab.Schedule {
	t.Helper()
	schedule, err := crontab.Parse(spec, zone)
	if err != nil {
		t.Fatal(err)
	}
	return schedule
}

func TestTicks(t *testing.T) {
	const newYork, layout = "America/New_York", "2006-01-02T15:04"
	// Each case lists a start and the ticks that follow, in UTC.
	for name, c := range map[string]struct{ spec, zone, times string }{
		"skipped time ticks at the change":  {"30 2 * * *", newYork, "2030-03-09T12:00 2030-03-10T07:00 2030-03-11T06:30"},
		"skipped times share one tick":      {"0,30 2,3 * * *", newYork, "2030-03-10T00:00 2030-03-10T07:00 2030-03-10T07:30 2030-03-11T06:00"},
		"repeated time ticks once":          {"30 1 * * *", newYork, "2030-11-03T00:00 2030-11-03T05:30 2030-11-04T06:30"},
		"set during the second pass":        {"30 1 * * *", newYork, "2030-11-03T06:10 2030-11-04T06:30"},
		"hourly keeps on when time repeats": {"30 * * * *", newYork, "2030-11-03T05:00 2030-11-03T05:30 2030-11-03T06:30 2030-11-03T07:30"},
		"hourly keeps on when time skips":   {"30 * * * *", newYork, "2030-03-10T06:00 2030-03-10T06:30 2030-03-10T07:30"},
		"midnight is skipped":               {"@daily", "America/Sao_Paulo", "2018-11-03T12:00 2018-11-04T03:00 2018-11-05T02:00"},
		"half an hour is skipped":           {"15 2 * * *", "Australia/Lord_Howe", "2024-10-05T00:00 2024-10-05T15:30 2024-10-06T15:15"},
		"the end of a leap year":            {"0 12 * * *", newYork, "2040-12-30T18:00 2040-12-31T17:00 2041-01-01T17:00"},
		"either day field matches":          {"0 0 13 * FRI", "", "2030-01-10T00:00 2030-01-11T00:00 2030-01-13T00:00"},
		"the last day of the month":         {"0 0 L * *", "", "2030-02-01T00:00 2030-02-28T00:00"},
		"a leap day eight years off":        {"0 0 29 2 *", "", "2096-03-01T00:00 2104-02-29T00:00"},
		"stray white space":                 {" @every\t90m \r\n", newYork, "2030-03-10T06:00 2030-03-10T07:30"},
	} {
		t.Run(name, func(t *testing.T) {
			schedule, times := parse(t, c.spec, c.zone), strings.Fields(c.times)
			at, _ := time.Parse(layout, times[0])
			for _, want := range times[1:] {
				if at = schedule.Next(at, at).UTC(); at.Format(layout) != want {
					t.Fatalf("got %v, want %s", at, want)
				}
			}
		})
	}
}

func TestDailyScheduleTicksOnceADayAtAnyHourInAnyZone(t *testing.T) {
	for _, zone := range []string{"Europe/Dublin", "America/Santiago", "America/Havana", "Africa/Casablanca", "Antarctica/Troll", "Pacific/Chatham"} {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		for _, hour := range []string{"0", "1", "2", "3", "23"} {
			schedule, at := parse(t, "50 "+hour+" * * *", zone), time.Date(2024, 1, 1, 0, 0, 0, 0, location)
			for day := 1; day <= 366; day++ {
				if at = schedule.Next(at, at); at.In(location).YearDay() != day {
					t.Fatalf("%s:50 in %s: the tick for day %d is at %v", hour, zone, day, at.In(location))
				}
			}
		}
	}
}

func TestIntervalKeepsItsPhaseOverMissedTicks(t *testing.T) {
	previous := time.Unix(1000, 0)
	if got := parse(t, "@every 1m", "").Next(previous, previous.Add(150*time.Second)); got.Unix() != 1180 {
		t.Errorf("got %d", got.Unix())
	}
}

func TestBadSchedulesAreExplained(t *testing.T) {
	for _, c := range []struct{ spec, zone, words string }{
		{"", "", "empty"}, {"* * * *", "", "fields"}, {"61 * * * *", "", "61"}, {"0 0 30 2 *", "", "no date"},
		{"@every 1500ms", "", "whole seconds"}, {"@every -1h", "", "whole seconds"}, {"@every day", "", "duration"},
		{"@manual", "", "@manual"}, {"CRON_TZ=Asia/Tokyo 0 6 * * *", "", "Zone"}, {strings.Repeat("1,", 600), "", "limit"},
		{"@daily", "Local", "differs"}, {"@daily", "Paris", `"Paris"`},
	} {
		if _, err := crontab.Parse(c.spec, c.zone); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%.30q in %q: got %v, want it to say %q", c.spec, c.zone, err, c.words)
		}
	}
}
