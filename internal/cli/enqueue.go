package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

// jobFlags registers what any job may have, whether it is enqueued now or by a schedule.
func jobFlags(flags *pflag.FlagSet, job *fairshard.Job) {
	flags.StringVarP(&job.Tenant, "tenant", "t", "", "`name` of the job's tenant")
	flags.Func("payload", "the payload, as `text`", func(text string) error {
		job.Payload = []byte(text)
		return nil
	})
	flags.StringVar(&job.Kind, "kind", "", "`name` of the handler that the job is for")
	flags.StringVar(&job.ID, "id", "", "your `name` for the job; while it exists, another with that name is a duplicate")
	spanFlag(flags, &job.DedupeFor, "dedupe-for", "`duration` after its end for which its --id still counts")
	flags.StringVar(&job.Key, "key", "", "jobs with this `key` run one at a time, in order")
	flags.Func("priority", "`level` among the tenant's own jobs: high, normal or low", func(text string) error {
		var known bool
		job.Priority, known = map[string]fairshard.Priority{"high": fairshard.High, "normal": fairshard.Normal, "low": fairshard.Low}[text]
		if !known {
			return errors.New("use high, normal or low")
		}
		return nil
	})
	flags.Func("header", "a header, as `name=value`; repeat it for more", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("use name=value")
		}
		if job.Headers == nil {
			job.Headers = map[string]string{}
		}
		job.Headers[name] = value
		return nil
	})
	spanFlag(flags, &job.Timeout, "job-timeout", "`duration` that each attempt may take")
	flags.IntVar(&job.MaxAttempts, "max-attempts", 0, "`number` of failures that make it a dead letter")
	spanFlag(flags, &job.KeepResult, "keep-result", "`duration` for which its outcome can be read after its end")
}

func (a *app) maxPayloadFlag(flags *pflag.FlagSet) {
	flags.IntVar(&a.maxPayload, "max-payload", 0, "most `bytes` in a payload, up to 64 MiB (default 4 MiB)")
}

func (a *app) enqueueVerb() *cobra.Command {
	var job fairshard.Job
	single := pflag.NewFlagSet("", pflag.ContinueOnError)
	single.SortFlags = false
	jobFlags(single, &job)
	single.StringVar(&job.Batch, "batch", "", "`ID` of the tenant's open batch that it belongs to")
	spanFlag(single, &job.Delay, "delay", "`duration` to wait before it is due")
	timeFlag(single, &job.RunAt, "run-at", "`time` at which it is due")
	timeFlag(single, &job.Deadline, "deadline", "`time` after which it is not worth running")

	var file fileFlags
	cmd := a.verb("enqueue QUEUE", `Enqueue one job, or a file of them

For one job, give its parts as flags; its ID is printed. A file is JSON Lines, such as
  {"tenant":"acme","payload":{"to":1}}
or the output of 'jobs export'. It stops at the first bad line, and says what was enqueued.
A queue that is new is created.`,
		func(ctx context.Context, args []string) error {
			a.create = true
			given := ""
			single.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					given = flag.Name
				}
			})
			switch {
			case file.path != "" && given != "":
				return usagef("--%s is for one job; with --file, each line has its own fields", given)
			case file.path != "":
				return a.enqueueFile(ctx, args[0], file)
			case given == "" || a.dryRun || file.keepGoing || file.receipts:
				return usagef("give --file, or one job's --tenant, --payload and the like; --dry-run, --keep-going and --receipts need --file")
			}
			return a.enqueueOne(ctx, args[0], job)
		})
	cmd.Example = `  fairshard enqueue email --tenant acme --payload '{"to":1}'
  fairshard enqueue email --file jobs.jsonl`
	flags := cmd.Flags()
	flags.StringVarP(&file.path, "file", "f", "", "`path` of a file of jobs, or - for standard input")
	flags.BoolVar(&file.keepGoing, "keep-going", false, "go on after a line that is bad or refused")
	flags.BoolVar(&file.receipts, "receipts", false, "print a line of JSON for each job, and the summary on standard error")
	flags.BoolVar(&a.dryRun, "dry-run", false, "check the file, and enqueue nothing")
	flags.AddFlagSet(single)
	a.shardsFlag(flags)
	a.maxPayloadFlag(flags)
	return cmd
}

// receipt is a [fairshard.Receipt] as it is printed.
type receipt struct {
	Line         int    `json:"line,omitempty"`
	ID           string `json:"id,omitempty"`
	Duplicate    bool   `json:"duplicate"`
	Unreplicated bool   `json:"unreplicated"`
	Error        string `json:"error,omitempty"`
	Unknown      bool   `json:"unknown,omitempty"`
}

func printable(line int, r fairshard.Receipt) receipt {
	printed := receipt{Line: line, ID: r.ID, Duplicate: r.Duplicate, Unreplicated: r.Unreplicated}
	if r.Err != nil {
		printed.Error, printed.Unknown = r.Err.Error(), errors.Is(r.Err, fairshard.ErrUnknown)
	}
	return printed
}

func (a *app) enqueueOne(ctx context.Context, name string, job fairshard.Job) error {
	q, err := a.open(ctx, name)
	if err != nil {
		return err
	}
	r, err := q.Enqueue(ctx, job)
	if err != nil {
		return err
	}
	if r.Duplicate && !a.json {
		a.remark("Nothing was stored: this job already has the ID %q.", job.ID)
	}
	return report(a, printable(0, r), line("%s", r.ID))
}

type fileFlags struct {
	path                string
	keepGoing, receipts bool
}

func (a *app) enqueueFile(ctx context.Context, name string, flags fileFlags) error {
	file, err := a.input(flags.path)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return usagef("%s is a directory; give --file a file of JSON Lines", flags.path)
	}
	var q *fairshard.Queue
	if !a.dryRun {
		opened, err := a.open(ctx, name)
		if err != nil {
			return err
		}
		q = opened.Queue
	}

	out := bufio.NewWriter(terminal.NewJSONWriter(os.Stdout))
	receipts, show := json.NewEncoder(out), a.progress("Enqueuing")
	summary, err := jobfile.Enqueue(context.WithoutCancel(ctx), q, readUntilDone(ctx, file), jobfile.Options{
		KeepGoing: flags.keepGoing, DryRun: a.dryRun, MaxPayload: a.maxPayload,
		Receipt: func(number int, r fairshard.Receipt) {
			if flags.receipts {
				_ = receipts.Encode(printable(number, r)) // The last Flush returns its error.
			} else if r.Err != nil {
				a.remark("line %d: %v", number, r.Err)
			}
		},
		Progress: func(s jobfile.Summary) {
			_ = out.Flush() // Likewise.
			show(s.Bytes, info.Size(), numeral.Counted(s.Enqueued, "job"))
		},
	})
	a.status.Print("")
	text := a.describeSummary(summary, err != nil)
	if flags.receipts {
		a.status.Print(text)
		return errors.Join(err, out.Flush())
	}
	return errors.Join(err, report(a, summary, text))
}

// readUntilDone reads r until ctx ends, even if r is blocked then. An interrupt thus ends the input and not the
// enqueue, so that the lines which were stored are the first ones, with no gaps and none in doubt.
func readUntilDone(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

func (a *app) describeSummary(s jobfile.Summary, failed bool) string {
	text := "Enqueued "
	if a.dryRun {
		text = "Would enqueue "
	}
	text += fmt.Sprintf("%s from %s", numeral.Counted(s.Enqueued, "job"), numeral.Counted(s.Lines, "line"))
	for _, part := range []struct {
		count int64
		what  string
	}{{s.Duplicates, "already there"}, {s.Failed, "not enqueued"}, {s.Unknown, "perhaps enqueued"}} {
		if part.count > 0 {
			text += fmt.Sprintf("; %s %s", numeral.Count(part.count), part.what)
		}
	}
	text += ".\n"
	if failed && !a.dryRun {
		text += fmt.Sprintf("Up to line %d, each job is in the queue unless its line has an error. Nothing after it was sent.\n", s.Lines)
	}
	return text
}
