package web

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// A chart is drawn in this box, which the page stretches.
const chartWidth, chartHeight = 600, 100

// chartSpans are the lengths of time that a chart may show. It takes the first that holds its history.
var chartSpans = [...]time.Duration{time.Minute, 2 * time.Minute, 6 * time.Minute, 10 * time.Minute, historySpan}

// chart is a time series, ready to draw.
type chart struct {
	Title, Unit string
	// Top and Middle label the values; Start and Halfway, the times.
	Top, Middle, Start, Halfway string
	Curves                      []curve
}

// curve is one quantity, as SVG paths.
type curve struct{ Name, Tone, Latest, Line, Area string }

// quantity says how to draw one thing that a point measures. NaN is a value that is not known.
type quantity struct {
	name, tone string
	of         func(point) float64
}

// scale is how a chart rounds up its highest value, and writes values.
type scale struct {
	unit    string
	ceiling func(float64) float64
	format  func(float64) string
}

var (
	jobsScale = scale{"jobs", roundUp, compact}
	rateScale = scale{"jobs a second", roundUp, compact}
	timeScale = scale{"oldest job that could run", roundUpSeconds, seconds}
)

func charts(points []point) []chart {
	return []chart{
		draw("Throughput", rateScale, points,
			quantity{"Enqueued", "accent", func(p point) float64 { return p.enqueued }},
			quantity{"Succeeded", "good", func(p point) float64 { return p.succeeded }},
			quantity{"Failed", "bad", func(p point) float64 { return p.failed }}),
		draw("Backlog", jobsScale, points,
			quantity{"Waiting", "accent", func(p point) float64 { return p.waiting }},
			quantity{"Could run", "c4", func(p point) float64 { return p.runnable }},
			quantity{"Scheduled", "c2", func(p point) float64 { return p.scheduled }}),
		draw("Wait", timeScale, points,
			quantity{"Longest", "c5", func(p point) float64 { return p.wait }}),
	}
}

// draw charts the quantities over points, of which there is at least one.
func draw(title string, s scale, points []point, quantities ...quantity) chart {
	now := points[len(points)-1].at
	var shown time.Duration
	for _, shown = range chartSpans {
		if shown >= now.Sub(points[0].at) {
			break
		}
	}
	var highest float64
	for _, q := range quantities {
		for _, p := range points {
			if v := q.of(p); v > highest {
				highest = v
			}
		}
	}
	top := s.ceiling(highest)
	c := chart{Title: title, Unit: s.unit, Top: s.format(top), Middle: s.format(top / 2), Start: span(shown), Halfway: span(shown / 2)}
	for _, q := range quantities {
		var line, area, stretch strings.Builder
		var left, right float64
		// A stretch is a run of points with no gap in it.
		endStretch := func() {
			if stretch.Len() > 0 {
				fmt.Fprintf(&line, "M%sh0", &stretch)
				fmt.Fprintf(&area, "M%.0f,%d %sL%.0f,%dZ", left, chartHeight, &stretch, right, chartHeight)
				stretch.Reset()
			}
		}
		for _, p := range points {
			v := q.of(p)
			if p.afterGap || math.IsNaN(v) {
				endStretch()
			}
			if math.IsNaN(v) {
				continue
			}
			if right = chartWidth * (1 - float64(now.Sub(p.at))/float64(shown)); stretch.Len() == 0 {
				left = right
			}
			fmt.Fprintf(&stretch, "%.0f,%.1f ", right, chartHeight*(1-v/top))
		}
		endStretch()
		c.Curves = append(c.Curves, curve{q.name, q.tone, s.format(q.of(points[len(points)-1])), line.String(), area.String()})
	}
	return c
}

// roundUp returns a round number, of at least 2 and at least v, whose half is round too.
func roundUp(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(v, 2))))
	for _, step := range []float64{1, 2, 3, 4, 6, 8} {
		if step*power >= max(v, 2) {
			return step * power
		}
	}
	return 10 * power
}

func roundUpSeconds(v float64) float64 {
	for _, unit := range []float64{24 * 3600, 3600, 60, 1} {
		if v > unit {
			return unit * roundUp(v/unit)
		}
	}
	return roundUp(max(v*1000, 100)) / 1000
}
