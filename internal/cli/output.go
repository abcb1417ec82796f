package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// report prints value with --json, and otherwise text, which is already safe for a terminal.
func report[T any](a *app, value T, text string) error {
	if !a.json {
		_, err := fmt.Print(text)
		return err
	}
	encoder := jsonLines()
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// jsonLines returns an encoder that prints each value on a line.
func jsonLines() *json.Encoder {
	encoder := json.NewEncoder(terminal.NewJSONWriter(os.Stdout))
	encoder.SetEscapeHTML(false)
	return encoder
}

// line formats one safe line of text.
func line(format string, args ...any) string {
	return terminal.Safe(fmt.Sprintf(format, args...)) + "\n"
}

// done reports a change that has no figures.
func (a *app) done(format string, args ...any) error {
	return report(a, struct {
		Message string `json:"message"`
	}{fmt.Sprintf(format, args...)}, line(format, args...))
}

// remark tells the user something that is no part of the result.
func (a *app) remark(format string, args ...any) { a.status.Print(line(format, args...)) }

// progress shows how far work that takes a while has come. A total of 0 is unknown.
func (a *app) progress(doing string) func(done, total int64, detail string) {
	start := time.Now()
	return func(done, total int64, detail string) {
		if time.Since(start) < 300*time.Millisecond {
			return
		}
		gauge := ""
		if total > 0 {
			fraction := min(float64(done)/float64(total), 1)
			gauge = fmt.Sprintf("%s %3.0f%%  ", terminal.Bar(fraction, 24), 100*fraction)
		}
		a.status.Show(line("%s  %s%s", doing, gauge, detail))
	}
}

// busy shows that work is going on whose progress is not known, until stop is called.
func (a *app) busy(doing string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for start, show := time.Now(), a.progress(doing); sleep(ctx, 100*time.Millisecond) == nil; {
			show(0, 0, terminal.Span(time.Since(start)))
		}
		a.status.Print("")
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}

// scan runs one of admin's long operations, with progress.
func (a *app) scan(doing string, dryRun bool, operation func(admin.Run) (admin.Outcome, error)) (admin.Outcome, error) {
	defer a.status.Print("")
	show := a.progress(doing)
	return operation(admin.Run{DryRun: dryRun, Progress: func(o admin.Outcome) {
		show(o.Examined, o.Total, numeral.Counted(o.Matched, "job"))
	}})
}

// partial is the error of a summary that leaves shards out, which is printed all the same.
func partial(missing []int) error {
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the figures leave out shards %v, which did not answer; see 'fairshard doctor'", fairshard.ErrUnavailable, missing)
}

// destructive gives a verb the flags that [app.confirm] needs.
func (a *app) destructive(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask first")
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "say what would be done, and change nothing")
	return cmd
}

// confirm returns nil if the user agrees to a deed, such as "delete 3 jobs".
func (a *app) confirm(ctx context.Context, deed string) error {
	if a.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usagef("this would %s, and there is no terminal to ask on; add --yes", deed)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go on? [y/N] ", terminal.Safe(deed))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	}
	return errors.New("nothing was changed")
}

// destroy does one deed, if the user agrees and this is no dry run.
func (a *app) destroy(ctx context.Context, deed string, do func() error) error {
	if a.dryRun {
		return a.done("Would %s.", deed)
	}
	if err := a.confirm(ctx, deed); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return a.done("Done: %s.", deed)
}

// facts is a table of labels and values, which leaves out those that are empty.
type facts struct{ terminal.Table }

func newFacts() facts { return facts{terminal.NewTable()} }

func (f facts) add(label, value string) {
	if value != "" && value != "-" {
		f.Add(label, value)
	}
}

// optional shows a name that may be absent.
func optional(name string) string {
	if name == "" {
		return "-"
	}
	return terminal.Name(name)
}

func span(s admin.Seconds) string { return terminal.Span(s.Duration()) }

// listing is a table, or a sentence if it has no rows.
func listing(table terminal.Table, rows int, none string) string {
	if rows == 0 {
		return line("%s", none)
	}
	return table.String()
}
