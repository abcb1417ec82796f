package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
)

// chart is a bar for each figure of a case whose name is a prefix and then the bar's label.
type chart struct {
	file, title, benchCase, prefix string
	// ours is the label to highlight. Without one, every bar is fairshard's.
	ours string
}

var charts = []chart{
	{"drain", "Drain with a no-op handler", "core/throughput", "drain, ", "fairshard"},
	{"enqueue-and-drain", "Enqueue plus drain", "core/throughput", "enqueue plus drain, ", "fairshard"},
	{"enqueue", "Single enqueues from 256 goroutines", "core/enqueue", "single enqueue, ", "fairshard"},
	{"memory", "Redis memory for a waiting 100-byte job", "core/memory", "a waiting job, ", "fairshard"},
	{"shares", "Worker time by weight (due: 5, 10, 15, 25 and 45%)", "fair/shares-16x5", "share at ", ""},
	{"tenants", "Drain by number of tenants", "scale/tenants", "drain, ", ""},
	{"primaries", "Redis CPU to enqueue and drain a job", "scale/primaries", "Redis CPU a job, ", ""},
	{"features", "Enqueue plus drain by kind of job", "jobs/features", "enqueue plus drain, ", ""},
}

// The colours read on both white and near-black pages, so the charts need no background and no media query.
const (
	inkColour  = "#768390"
	oursColour = "#2f81f7"
	peerColour = "#9aa4af"
)

// drawCharts draws those charts whose cases are among the results.
func drawCharts(results *report, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	drawn := false
	for _, c := range charts {
		if bars := c.bars(results); len(bars) > 0 {
			drawn = true
			if err := os.WriteFile(filepath.Join(dir, c.file+".svg"), []byte(c.draw(bars)), 0o644); err != nil {
				return err
			}
		}
	}
	if !drawn {
		return errors.New("none of the cases in these results has a chart")
	}
	return nil
}

func (c chart) bars(results *report) (bars []figure) {
	for _, measured := range results.Cases {
		for _, f := range measured.Figures {
			label, ok := strings.CutPrefix(f.Name, c.prefix)
			if ok && measured.Name == c.benchCase && !strings.Contains(label, ":") { // A colon starts a diagnostic.
				bars = append(bars, figure{Name: label, Value: f.Value, Unit: f.Unit})
			}
		}
	}
	return bars
}

func (c chart) draw(bars []figure) string {
	const width, left, longest, top, row, thickness = 680, 190, 400, 40, 30, 20
	var most float64
	for _, b := range bars {
		most = max(most, b.Value)
	}
	title := html.EscapeString(c.title + ", " + bars[0].Unit)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="system-ui, sans-serif" font-size="14" fill="%s">`+"\n", width, top+row*len(bars), inkColour)
	fmt.Fprintf(&svg, "<title>%s</title>\n"+`<text y="20" font-size="16" font-weight="600">%[1]s</text>`+"\n", title)
	for i, b := range bars {
		y, length, colour := top+row*i, longest*b.Value/cmp.Or(most, 1), peerColour
		if c.ours == "" || c.ours == b.Name {
			colour = oursColour
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+15, html.EscapeString(b.Name))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`, left, y, length, thickness, colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", left+length+8, y+15, number(b.Value))
	}
	return svg.String() + "</svg>\n"
}
