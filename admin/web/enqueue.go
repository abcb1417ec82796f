package web

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/internal/numeral"
)

const (
	byteOrderMark = "\ufeff"
	// maxArrayJobs bounds the receipts that one answer holds.
	maxArrayJobs = 100_000
	maxStream    = 1 << 30
)

// appendReceipt writes a stored job's receipt as JSON. It is by hand because a batch has so many; an ID needs no escapes.
func appendReceipt(to []byte, r fairshard.Receipt) []byte {
	to = append(append(append(to, `{"id":"`...), r.ID...), '"')
	if r.Duplicate {
		to = append(to, `,"duplicate":true`...)
	}
	if r.Unreplicated {
		to = append(to, `,"unreplicated":true`...)
	}
	return append(to, '}')
}

// failure is the receipt of a job that failed. Line is its line in a stream, or its place in an array, from 1.
type failure struct {
	Line int `json:"line"`
	problem
}

// batchResult is the answer to a batch, whether or not all of it was stored.
type batchResult struct {
	*problem
	Lines        int   `json:"lines"`
	Enqueued     int64 `json:"enqueued"`
	Duplicates   int64 `json:"duplicates"`
	Unreplicated int64 `json:"unreplicated"`
	Failed       int64 `json:"failed"`
	Unknown      int64 `json:"unknown"`
	// receipts has one for each job of an array, and for each of a stream that failed, each followed by a comma.
	receipts []byte
}

func (b *batchResult) send(c *call, status int) {
	counts, _ := json.Marshal(b) // Text and numbers cannot fail.
	c.replyWith(status, counts[:len(counts)-1], []byte(`,"receipts":[`), bytes.TrimSuffix(b.receipts, []byte(",")), []byte("]}\n"))
}

func (h *Handler) enqueue(c *call) error {
	body, err := c.body(h.options.MaxBody)
	if err != nil {
		return err
	}
	job, err := jobfile.Parse(body)
	if err != nil {
		return err
	}
	stored, err := c.queue.Enqueue(c.r.Context(), job)
	if err != nil {
		return err
	}
	status := http.StatusCreated
	if stored.Duplicate {
		status = http.StatusOK
	}
	c.replyWith(status, append(appendReceipt(nil, stored), '\n'))
	return nil
}

// enqueueBatch tries every job of an array. A stream of lines, which may be too long to answer job by job, stops at
// its first failure.
func (h *Handler) enqueueBatch(c *call) error {
	input, array, err := h.openBatch(c)
	if err != nil {
		return err
	}
	var result batchResult
	// An error of each kind, so that the gravest decides the status.
	examples := map[string]error{}
	lent := &loan{reader: input}
	summary, err := jobfile.Enqueue(c.r.Context(), c.queue.Queue, lent, jobfile.Options{
		Array: array, KeepGoing: array, MaxLine: min(h.options.MaxBody, jobfile.MaxLine),
		Receipt: func(line int, r fairshard.Receipt) {
			if r.Err != nil {
				failed := failure{line, describe(r.Err)}
				text, _ := json.Marshal(failed) // Text and numbers cannot fail.
				result.receipts, examples[failed.Code] = append(append(result.receipts, text...), ','), r.Err
			} else if array {
				result.receipts = append(appendReceipt(result.receipts, r), ',')
			}
		},
	})
	lent.recall(c)
	result.Lines, result.Enqueued, result.Duplicates = summary.Lines, summary.Enqueued, summary.Duplicates
	result.Unreplicated, result.Failed, result.Unknown = summary.Unreplicated, summary.Failed, summary.Unknown
	if err == nil {
		result.send(c, http.StatusOK)
		return nil
	}
	message := describe(err).Message
	for _, example := range examples {
		err = errors.Join(err, example)
	}
	result.problem = new(h.announce(c, err))
	if result.Message = message; result.Outcome == refused && summary.Enqueued > 0 {
		result.Outcome = partial
	}
	result.send(c, result.status)
	return nil
}

// loan is a request's body in the hands of a goroutine that may outlive the request.
type loan struct {
	mu     sync.Mutex
	reader io.Reader
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reader.Read(p)
}

// recall ends the loan. The rest of a body of known length is discarded, because many clients read no answer until
// they have sent it all. One of unknown length may never end, so a Read that waits for it is cut short.
func (l *loan) recall(c *call) {
	finite := c.r.ContentLength >= 0
	if !l.mu.TryLock() {
		if !finite {
			c.w.Header().Set("Connection", "close")
			_ = http.NewResponseController(c.w).SetReadDeadline(time.Now()) // Without it, the Read ends in its own time.
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	if finite {
		_, _ = io.Copy(io.Discard, l.reader) // The answer is the same either way.
	}
	l.reader = http.NoBody
}

// openBatch tells an array from a stream by how it starts, and applies the limits of each.
func (h *Handler) openBatch(c *call) (input io.Reader, array bool, err error) {
	if err := c.limitBody(max(maxStream, h.options.MaxBody)); err != nil {
		return nil, false, err
	}
	buffered := bufio.NewReader(c.r.Body)
	// It looks no further than it must, so that a stream's first job is not kept waiting for more.
	var start []byte
	for n := len(byteOrderMark); len(start) == 0 && err == nil; n++ {
		start, err = buffered.Peek(n)
		start = bytes.TrimLeft(bytes.TrimPrefix(start, []byte(byteOrderMark)), " \t\r\n")
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, false, err
	}
	if !bytes.HasPrefix(start, []byte("[")) {
		return buffered, false, nil
	}
	c.r.Body = io.NopCloser(buffered)
	body, err := c.body(h.options.MaxBody)
	if err == nil && tooManyJobs(c.r.Context(), body) {
		err = fmt.Errorf("%w: an array may have %s jobs; send more as JSON Lines", errTooLarge, numeral.Count(maxArrayJobs))
	}
	return bytes.NewReader(body), true, err
}

func tooManyJobs(ctx context.Context, array []byte) bool {
	if bytes.Count(array, []byte(",")) < maxArrayJobs {
		return false
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var jobs int
	// Any error is met again by the enqueue itself.
	_, _ = jobfile.Enqueue(ctx, nil, bytes.NewReader(array), jobfile.Options{
		Array: true, KeepGoing: true, DryRun: true,
		Receipt: func(place int, _ fairshard.Receipt) {
			if jobs = place; jobs > maxArrayJobs {
				stop()
			}
		},
	})
	return jobs > maxArrayJobs
}
