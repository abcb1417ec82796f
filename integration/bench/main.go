// Command bench measures fairshard beside its peers on real Redis clusters, and holds each figure to its target.
//
//	go run ./bench -list                       the cases and their methods
//	go run ./bench -run '^core/' -json out.json
//	go run ./bench -from out.json -charts DIR  charts of an earlier run
//
// A case is a function that is given a [trial]; a file adds its cases by calling [register] from init. Cases use the
// public API with default guarantees, and draw their names, sizes and timings from the seed. The exit status is 1 if
// a case could not be measured or, with -strict, if a target is missed.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

// benchCase is one experiment. Its name is "group/case".
type benchCase struct {
	name   string
	method string
	run    func(*trial)
}

var (
	cases []benchCase
	// leadingGroups run first, in this order.
	leadingGroups = []string{"core", "fair", "scale", "limits", "jobs", "replicas"}
	// roles are what this program may be started again to do: the Serve method of each [harness.Role].
	roles []func()
)

func register(name, method string, run func(*trial)) {
	cases = append(cases, benchCase{name, strings.Join(strings.Fields(method), " "), run})
}

func (c benchCase) rank() int {
	group, _, _ := strings.Cut(c.name, "/")
	if i := slices.Index(leadingGroups, group); i >= 0 {
		return i
	}
	return len(leadingGroups)
}

var (
	runFlag     = flag.String("run", "", "run only the cases whose names match this `regexp`")
	listFlag    = flag.Bool("list", false, "describe the cases instead of running them")
	seedFlag    = flag.Uint64("seed", 0, "repeat the names, sizes and timings of an earlier run; 0 draws new ones")
	roundsFlag  = flag.Int("rounds", 3, "how many interleaved rounds a comparison takes the median of")
	strictFlag  = flag.Bool("strict", false, "exit with status 1 if a target is missed")
	profileFlag = flag.String("cpuprofile", "", "write this process's CPU profile to `file`")
	jsonFlag    = flag.String("json", "", "write the results to `file`")
	fromFlag    = flag.String("from", "", "read the results from a `file` written by -json instead of measuring")
	chartsFlag  = flag.String("charts", "", "draw the results as SVG files in `directory`")
)

func main() {
	for _, serve := range roles {
		serve()
	}
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	chosen, err := choose()
	if err != nil {
		return err
	}
	if *listFlag {
		for _, c := range chosen {
			fmt.Printf("%s\n%s\n", c.name, wrap(c.method))
		}
		return nil
	}
	var results *report
	if *fromFlag != "" {
		results, err = readReport(*fromFlag)
	} else {
		results, err = measure(chosen)
	}
	if err != nil {
		return err
	}
	if *jsonFlag != "" {
		err = results.write(*jsonFlag)
	}
	if *chartsFlag != "" {
		err = errors.Join(err, drawCharts(results, *chartsFlag))
	}
	return errors.Join(err, results.summarise(*strictFlag))
}

func choose() ([]benchCase, error) {
	pattern, err := regexp.Compile(*runFlag)
	switch {
	case err != nil:
		return nil, fmt.Errorf("-run: %w", err)
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; choose cases with -run", flag.Arg(0))
	case *roundsFlag < 1:
		return nil, fmt.Errorf("-rounds is %d; use 1 or more", *roundsFlag)
	}
	chosen := slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !pattern.MatchString(c.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no case matches %q; -list names them", *runFlag)
	}
	slices.SortStableFunc(chosen, func(a, b benchCase) int { return cmp.Compare(a.rank(), b.rank()) })
	return chosen, nil
}

func measure(chosen []benchCase) (*report, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *profileFlag != "" {
		file, err := os.Create(*profileFlag)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}
	shared := &sharedCluster{}
	defer shared.close()
	servers, err := shared.get(ctx)
	if err != nil {
		return nil, err
	}
	results, err := newReport(ctx, servers, cmp.Or(*seedFlag, 1+rand.Uint64N(1e6)))
	if err != nil {
		return nil, err
	}
	fmt.Printf("%s, %s, %d cores of %s; -seed %d\n", results.Server, results.Go, results.Cores, results.Processor, results.Seed)
	for _, c := range chosen {
		if ctx.Err() != nil {
			break
		}
		fmt.Printf("\n%s\n", c.name)
		start := time.Now()
		outcome := runTrial(ctx, c, shared, results.Seed)
		outcome.Seconds = time.Since(start).Seconds()
		if outcome.Error != "" {
			fmt.Println("  ERROR:", outcome.Error)
			shared.close() // What the case left behind must not reach the next.
		}
		fmt.Printf("  (%.0f s)\n", outcome.Seconds)
		results.Cases = append(results.Cases, outcome)
	}
	return results, nil
}

func wrap(text string) string {
	var lines strings.Builder
	line := "   "
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) >= 100 {
			lines.WriteString(line + "\n")
			line = "   "
		}
		line += " " + word
	}
	return lines.String() + line + "\n"
}
