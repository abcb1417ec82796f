// Package program does jobs by running another program, once for each.
//
// # Invariants
//
//   - No shell is involved, and nothing of a job reaches the program's arguments.
//   - When a job's context ends, the program and the processes that it started have been killed by the time
//     [Runner.Handle] returns.
package program

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fairshard/fairshard/consumer"
)

const (
	// killAfter is the time between asking a program to stop and killing it. A group abandons a handler that takes
	// a second.
	killAfter = 500 * time.Millisecond
	// tailBytes leaves room for the exit status in the 1,024 bytes that are kept of an error.
	tailBytes = 900
	// resultBytes is one more than a result may hold, so that a longer one is refused and not cut.
	resultBytes = 1<<20 + 1
)

// Runner runs a program with a job's payload on its standard input, and the job's facts in its environment. Exit
// status 0 acknowledges the job, and any that is not listed here retries it.
type Runner struct {
	// Command is the program and its arguments.
	Command []string
	// DeadOn, SnoozeOn and DropOn are the exit statuses that ask for those outcomes.
	DeadOn, SnoozeOn, DropOn []int
	// Snooze is how long a snoozed job waits.
	Snooze time.Duration
	// Result makes the program's standard output the job's result, instead of passing it on.
	Result bool

	// running is read-locked for each program.
	running sync.RWMutex
}

// Check returns an error if the program cannot be found, or an exit status has no single meaning.
func (r *Runner) Check() error {
	statuses := slices.Concat(r.DeadOn, r.SnoozeOn, r.DropOn)
	for i, status := range statuses {
		if status < 1 || slices.Contains(statuses[:i], status) {
			return fmt.Errorf("exit status %d cannot be given an outcome: each must be above 0, and have only one", status)
		}
	}
	_, err := exec.LookPath(r.Command[0])
	return err
}

// Handle is a [consumer.Handler].
func (r *Runner) Handle(ctx context.Context, job *consumer.Job) error {
	r.running.RLock()
	defer r.running.RUnlock()
	facts, err := environment(job)
	if err != nil {
		return consumer.DeadLetter(err)
	}
	cmd := exec.CommandContext(ctx, r.Command[0], r.Command[1:]...)
	cmd.Env = append(os.Environ(), facts...)
	complaint, result := &tail{limit: tailBytes}, &tail{limit: resultBytes}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(job.Payload), os.Stdout, io.MultiWriter(complaint, os.Stderr)
	if r.Result {
		cmd.Stdout = result
	}
	cmd.SysProcAttr = ownGroup()
	cmd.Cancel = func() error { return stopGroup(cmd.Process) }
	cmd.WaitDelay = killAfter
	err = cmd.Run()

	switch {
	case cmd.ProcessState == nil:
		return err
	case ctx.Err() != nil:
		killGroup(cmd.Process)
		// A program that is told to stop may exit with any status, 0 included, without having done the job.
		if err != nil {
			return complaint.explain(context.Cause(ctx))
		}
	}
	switch status := cmd.ProcessState.ExitCode(); {
	case status == 0 && r.Result:
		if err := job.SetResult(result.last()); err != nil {
			return consumer.DeadLetter(errors.New("the program succeeded, but its output is over the 1 MiB that a result may hold"))
		}
		return nil
	case status == 0:
		return nil
	case slices.Contains(r.SnoozeOn, status):
		return consumer.Snooze(r.Snooze)
	case slices.Contains(r.DeadOn, status):
		return consumer.DeadLetter(complaint.explain(err))
	case slices.Contains(r.DropOn, status):
		return consumer.Drop(complaint.explain(err))
	}
	return complaint.explain(err)
}

// Wait returns once no program is running. A group that has stopped may not have waited for them.
func (r *Runner) Wait() {
	r.running.Lock()
	defer r.running.Unlock()
}

func environment(job *consumer.Job) ([]string, error) {
	headers := []byte("{}")
	if len(job.Headers) > 0 {
		headers, _ = json.Marshal(job.Headers) // Any map of strings can be encoded.
	}
	facts := []string{
		"FAIRSHARD_JOB_QUEUE=" + job.Queue,
		"FAIRSHARD_JOB_ID=" + job.ID,
		"FAIRSHARD_JOB_CALLER_ID=" + job.CallerID,
		"FAIRSHARD_JOB_TENANT=" + job.Tenant,
		"FAIRSHARD_JOB_KIND=" + job.Kind,
		"FAIRSHARD_JOB_KEY=" + job.Key,
		"FAIRSHARD_JOB_BATCH=" + job.Batch,
		"FAIRSHARD_JOB_HEADERS=" + string(headers),
		"FAIRSHARD_JOB_ATTEMPT=" + strconv.Itoa(job.Attempt),
		"FAIRSHARD_JOB_MAX_ATTEMPTS=" + strconv.Itoa(job.MaxAttempts),
		"FAIRSHARD_JOB_ENQUEUED_AT=" + job.EnqueuedAt.UTC().Format(time.RFC3339Nano),
		"FAIRSHARD_JOB_LAST_ERROR=" + strings.ReplaceAll(job.LastError, "\x00", ""),
	}
	for _, fact := range facts {
		// Leaving the byte out could run the job as another tenant's.
		if name, value, _ := strings.Cut(fact, "="); strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("%s would hold a NUL byte, which an environment variable cannot", name)
		}
	}
	return facts, nil
}

// tail keeps the end of what is written to it.
type tail struct {
	limit int
	bytes []byte
}

func (t *tail) Write(p []byte) (int, error) {
	if t.bytes = append(t.bytes, p...); len(t.bytes) > 2*t.limit {
		t.bytes = append(t.bytes[:0], t.last()...)
	}
	return len(p), nil
}

func (t *tail) last() []byte { return t.bytes[max(len(t.bytes)-t.limit, 0):] }

// explain adds the text to err.
func (t *tail) explain(err error) error {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.last()), "?"))
	if text == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, text)
}
