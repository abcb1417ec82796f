package jobfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
)

const (
	// The reader waits while this much is parsed and not yet sent.
	batchJobs  = 16 << 10
	batchBytes = 8 << 20

	maxErrors = 100
	// readGrace is how long an enqueue that ends early waits for a Read in progress.
	readGrace = 100 * time.Millisecond
)

// Options configures [Enqueue]. The zero value works.
type Options struct {
	// Array says that the input is one JSON array of jobs. Its elements are then numbered in place of lines.
	Array bool
	// KeepGoing goes on past lines that are bad or refused. By default the first ends the enqueue.
	KeepGoing bool
	// DryRun checks the lines and sends nothing. The queue may then be nil.
	DryRun bool
	// MaxPayload stands in for the queue's in a dry run that has none.
	MaxPayload int
	// MaxLine is the most bytes in a line. The default is [MaxLine].
	MaxLine int
	// Receipt is called for each line that is not blank, in order, from the goroutine that called Enqueue.
	Receipt func(line int, receipt fairshard.Receipt)
	// Progress is called likewise after each batch.
	Progress func(Summary)
}

// Summary says what became of the lines.
type Summary struct {
	// Lines is the number of the last line that was dealt with, and Bytes where it ends. No later one was sent.
	Lines int   `json:"lines"`
	Bytes int64 `json:"bytes"`
	// Each line up to there that is not blank counts in one of these. Failed lines were bad or refused, and are not
	// stored. Unknown ones may be.
	Enqueued   int64 `json:"enqueued"`
	Duplicates int64 `json:"duplicates"`
	Failed     int64 `json:"failed"`
	Unknown    int64 `json:"unknown"`
	// Unreplicated counts those of Enqueued that no replica has confirmed.
	Unreplicated int64 `json:"unreplicated"`
	// Errors has the first 100 lines that failed or are unknown.
	Errors []LineError `json:"errors,omitempty"`
}

// Enqueue enqueues the jobs that it reads from r, in order and in constant memory. Jobs that trickle in are sent as
// they come. The error is nil only if every job was stored or was a duplicate, and wraps the first [*LineError].
//
// A bad line ends it, with every line before that one sent and none after. A refusal from Redis, such as a full
// backlog, ends it after the batch in which it came, whose later lines may have been stored. An outage, a failed read
// or a line that is too long ends it even with KeepGoing. A Read of r that blocks is then left to return by itself.
func Enqueue(ctx context.Context, q *fairshard.Queue, r io.Reader, options Options) (Summary, error) {
	if options.MaxLine < 0 || options.MaxLine > MaxLine {
		return Summary{}, invalid("MaxLine is %d; use 1 to %d, or 0 for the default", options.MaxLine, MaxLine)
	}
	f := &feed{filling: emptyBatch(), done: make(chan struct{})}
	f.changed.L = &f.mu
	go f.read(q, r, options)
	defer f.close()
	defer context.AfterFunc(ctx, f.stop)()

	s := sender{queue: q, options: options}
	for going := true; going; {
		b := f.take()
		if ctx.Err() != nil {
			return s.summary, errors.Join(s.err(), fmt.Errorf("stopped after line %d: %w", s.summary.Lines, context.Cause(ctx)))
		}
		going = s.send(ctx, b) && !b.last
		b.recycle()
		if options.Progress != nil {
			options.Progress(s.summary)
		}
	}
	return s.summary, s.err()
}

// batch is some lines, and the jobs of those that are good.
type batch struct {
	lines    []line
	jobs     []fairshard.Job
	payloads []byte
	bytes    int
	last     bool
}

// batches spares a server that enqueues many short inputs from growing new ones for each.
var batches = sync.Pool{New: func() any { return new(batch) }}

func emptyBatch() *batch { return batches.Get().(*batch) }

func (b *batch) recycle() {
	clear(b.jobs)
	*b = batch{lines: b.lines[:0], jobs: b.jobs[:0], payloads: b.payloads[:0]}
	batches.Put(b)
}

type line struct {
	number int
	end    int64
	err    error
}

// feed parses into one batch while the sender has the other, so a batch is whatever came during the last one's trip.
type feed struct {
	mu      sync.Mutex
	changed sync.Cond
	filling *batch
	stopped bool
	done    chan struct{}
}

func (f *feed) read(q *fairshard.Queue, r io.Reader, options Options) {
	defer close(f.done)
	split := splitLines
	if options.Array {
		split = splitArray
	}
	limits := fairshard.Options{MaxPayload: options.MaxPayload}
	if q != nil {
		limits = q.Options()
	}
	var p parser
	var job fairshard.Job
	var end int64
	err := split(r, cmp.Or(options.MaxLine, MaxLine), func(e element) bool {
		job, end = fairshard.Job{}, e.end
		err := parseObject(&p, e.text, jobFields, &job)
		if err == nil {
			err = job.Check(limits)
		}
		return f.add(line{e.line, e.end, err}, &job, len(e.text)) && (err == nil || options.KeepGoing)
	})
	if broken, ok := errors.AsType[*LineError](err); ok {
		f.add(line{broken.Line, end, broken.Err}, nil, 0)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.filling.last = true
	f.changed.Broadcast()
}

// add reports false if the sender has stopped.
func (f *feed) add(l line, job *fairshard.Job, size int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.stopped && (len(f.filling.lines) >= batchJobs || f.filling.bytes >= batchBytes) {
		f.changed.Wait()
	}
	b := f.filling
	if b.lines, b.bytes = append(b.lines, l), b.bytes+size; l.err == nil {
		start := len(b.payloads)
		b.payloads = append(b.payloads, job.Payload...)
		job.Payload = b.payloads[start:len(b.payloads):len(b.payloads)]
		b.jobs = append(b.jobs, *job)
	}
	if len(b.lines) == 1 {
		f.changed.Broadcast()
	}
	return !f.stopped
}

// take waits for lines or the end, and returns all that have come.
func (f *feed) take() *batch {
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.stopped && !f.filling.last && len(f.filling.lines) == 0 {
		f.changed.Wait()
	}
	filled := f.filling
	if f.filling = nil; !filled.last {
		f.filling = emptyBatch()
	}
	f.changed.Broadcast()
	return filled
}

func (f *feed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
	f.changed.Broadcast()
}

func (f *feed) close() {
	f.stop()
	select {
	case <-f.done:
	case <-time.After(readGrace):
	}
}

type sender struct {
	queue   *fairshard.Queue
	options Options
	summary Summary
	// fatal is the first error that later lines would meet too, and first is the first of all.
	first, fatal *LineError
}

// send reports whether to go on.
func (s *sender) send(ctx context.Context, b *batch) bool {
	var receipts []fairshard.Receipt
	if !s.options.DryRun && len(b.jobs) > 0 {
		receipts, _ = s.queue.EnqueueBatch(ctx, b.jobs) // The receipts have the errors.
	}
	for _, l := range b.lines {
		receipt := fairshard.Receipt{Err: l.err}
		if l.err == nil && receipts != nil {
			receipt, receipts = receipts[0], receipts[1:]
		}
		s.summary.Lines, s.summary.Bytes = l.number, l.end
		if s.count(l.number, &receipt); s.options.Receipt != nil {
			s.options.Receipt(l.number, receipt)
		}
	}
	return s.first == nil || s.options.KeepGoing && s.fatal == nil
}

func (s *sender) count(number int, receipt *fairshard.Receipt) {
	switch err := receipt.Err; {
	case err != nil:
		s.fail(&LineError{number, err})
	case receipt.Duplicate:
		s.summary.Duplicates++
	case receipt.Unreplicated:
		s.summary.Enqueued++
		s.summary.Unreplicated++
	default:
		s.summary.Enqueued++
	}
}

func (s *sender) fail(e *LineError) {
	if errors.Is(e, fairshard.ErrUnknown) {
		s.summary.Unknown++
	} else {
		s.summary.Failed++
	}
	if len(s.summary.Errors) < maxErrors {
		s.summary.Errors = append(s.summary.Errors, *e)
	}
	s.first = cmp.Or(s.first, e)
	if s.fatal == nil && !errors.Is(e, fairshard.ErrInvalid) && !errors.Is(e, fairshard.ErrBacklogFull) && !errors.Is(e, fairshard.ErrBatchClosed) {
		s.fatal = e
	}
}

func (s *sender) err() error {
	switch others := s.summary.Failed + s.summary.Unknown - 1; {
	case s.first == nil:
		return nil
	case s.fatal != nil && s.fatal != s.first:
		return fmt.Errorf("%w; and %w", s.first, s.fatal)
	case others > 0:
		return fmt.Errorf("%w (and %d more)", s.first, others)
	}
	return s.first
}
