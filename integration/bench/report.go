package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/fairshard/fairshard/integration/harness"
)

// report is a whole run, as -json writes it.
type report struct {
	Date      time.Time `json:"date"`
	Seed      uint64    `json:"seed"`
	Server    string    `json:"server"`
	Go        string    `json:"go"`
	Processor string    `json:"processor"`
	Cores     int       `json:"cores"`
	Cases     []outcome `json:"cases"`
}

// outcome is what one case measured.
type outcome struct {
	Name    string   `json:"name"`
	Method  string   `json:"method"`
	Seconds float64  `json:"seconds"`
	Figures []figure `json:"figures"`
	Error   string   `json:"error,omitempty"`
}

// figure is one measurement. One with no target is a diagnostic.
type figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
	Target *target `json:"target,omitempty"`
}

// target is a bound on a figure. An aim is a hope, not a requirement.
type target struct {
	Relation string  `json:"relation"`
	Bound    float64 `json:"bound"`
	Aim      bool    `json:"aim,omitempty"`
}

func atLeast(bound float64) target { return target{Relation: "≥", Bound: bound} }
func atMost(bound float64) target  { return target{Relation: "≤", Bound: bound} }
func exactly(bound float64) target { return target{Relation: "=", Bound: bound} }
func aimFor(bound float64) target  { return target{Relation: "≥", Bound: bound, Aim: true} }

// opposite is met exactly when an inequality is not.
func (g target) opposite() target {
	g.Relation = map[string]string{"≥": "<", "≤": ">"}[g.Relation]
	return g
}

func (g target) metBy(value float64) bool {
	return map[string]bool{
		"≥": value >= g.Bound, "≤": value <= g.Bound, "=": value == g.Bound, "<": value < g.Bound, ">": value > g.Bound,
	}[g.Relation]
}

func (f figure) String() string {
	if f.Target == nil {
		return fmt.Sprintf("%-58s %10s %s", f.Name, number(f.Value), f.Unit)
	}
	kind, verdict := "target", "pass"
	if f.Target.Aim {
		kind = "aim"
	}
	if !f.Target.metBy(f.Value) {
		verdict = "MISS"
	}
	return fmt.Sprintf("%-58s %10s %-8s %6s %s %-7s %s", f.Name, number(f.Value), f.Unit, kind, f.Target.Relation, number(f.Target.Bound), verdict)
}

// number keeps three digits, or all of the whole part.
func number(value float64) string {
	if math.Abs(value) < 1000 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // It parses what was just formatted.
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func newReport(ctx context.Context, servers *harness.Servers, seed uint64) (*report, error) {
	r := &report{Date: time.Now().UTC(), Seed: seed, Go: runtime.Version(), Processor: runtime.GOARCH, Cores: runtime.NumCPU()}
	if processors, err := cpu.InfoWithContext(ctx); err == nil && len(processors) > 0 {
		r.Processor = processors[0].ModelName
	}
	var err error
	r.Server, err = servers.Version(ctx)
	return r, err
}

func readReport(path string) (*report, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := &report{}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("%s is not a file written by -json: %w", path, err)
	}
	return r, nil
}

func (r *report) write(path string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// summarise repeats the misses, and returns an error if the run counts as failed.
func (r *report) summarise(strict bool) error {
	var targets, missed int
	var seconds float64
	var broken []string
	fmt.Println()
	for _, c := range r.Cases {
		seconds += c.Seconds
		if c.Error != "" {
			broken = append(broken, c.Name)
		}
		for _, f := range c.Figures {
			if f.Target == nil {
				continue
			}
			met := f.Target.metBy(f.Value)
			if !met {
				fmt.Printf("%-24s %v\n", c.Name, f)
			}
			if !f.Target.Aim {
				targets++
				if !met {
					missed++
				}
			}
		}
	}
	fmt.Printf("%d of %d targets met, in %.0f s\n", targets-missed, targets, seconds)
	switch {
	case len(broken) > 0:
		return fmt.Errorf("could not measure %s", strings.Join(broken, ", "))
	case strict && missed > 0:
		return fmt.Errorf("targets missed: %d", missed)
	}
	return nil
}
