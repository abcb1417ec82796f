package main

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestShareErrorIsRelativeToTheShareDue(t *testing.T) {
	u := usage{backlogs: []backlog{{weight: 1}, {weight: 9}}, workers: []float64{11, 89}}
	near(t, "the worst error", u.worstShare(), 10)
	near(t, "Jain's index of equals", usage{workers: []float64{2, 2, 2, 2}}.jain(), 1)
	near(t, "Jain's index of a monopoly", usage{workers: []float64{8, 0, 0, 0}}.jain(), 0.25)
}

func TestAControlPassesOnlyWhereTheTargetIsMissed(t *testing.T) {
	for _, goal := range []target{atLeast(3), atMost(3)} {
		for _, value := range []float64{2, 3, 4} {
			if goal.metBy(value) == goal.opposite().metBy(value) {
				t.Errorf("%v and its opposite agree about %v", goal, value)
			}
		}
	}
}

func TestStagesCombineByTimeAJob(t *testing.T) {
	both := cost{jobs: 100, elapsed: time.Second}.then(cost{jobs: 50, elapsed: 2 * time.Second})
	near(t, "the rate", both.rate(), 20)
}

func TestActivityCountsOnlyItsWindow(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	p := processes{events: []event{
		{at: at(0), change: 1}, {at: at(15), change: -1},
		{at: at(12), change: 1}, {at: at(30), change: -1},
		{at: at(13), queue: 1, change: 1},
	}}
	got := p.activity(0, window{at(10), at(20)})
	near(t, "the mean running", got.workers, 1.3)
	if got.started != 1 || got.peak != 2 {
		t.Errorf("%d started with a peak of %d, want 1 and 2", got.started, got.peak)
	}
}

func TestSavedResultsMakeCharts(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "results.json")
	saved := report{Cases: []outcome{{Name: "core/throughput", Figures: []figure{
		{Name: "drain, fairshard", Value: 612345.6}, {Name: "drain, fairshard: Redis CPU a job", Value: 2}, {Name: "drain, <a&b>", Value: 0.12345},
	}}}}
	harness.Must(t, saved.write(path))
	results, err := readReport(path)
	harness.Must(t, err)
	harness.Must(t, drawCharts(results, dir))
	text, err := os.ReadFile(filepath.Join(dir, "drain.svg"))
	harness.Must(t, err)
	var svg struct {
		Texts []string `xml:"text"`
	}
	harness.Must(t, xml.Unmarshal(text, &svg))
	if want := []string{"fairshard", "612,346", "<a&b>", "0.123"}; !slices.Equal(svg.Texts[1:], want) {
		t.Errorf("the chart says %q, want %q", svg.Texts[1:], want)
	}
}
