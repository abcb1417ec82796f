package jobfile

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fairshard/fairshard"
)

// maxNesting is short of the depth at which the decoder gives up.
const maxNesting = 9000

// Info is what an export says of a job, for people and their tools. Enqueueing ignores it.
type Info struct {
	JobID          string
	State          fairshard.State
	EnqueuedAt, At time.Time
	Attempts       int
	Error, Batch   string
}

// Append adds a line that reads back as the job. info may be nil.
func Append(lines []byte, job *fairshard.Job, info *Info) []byte {
	o := object(append(lines, '{'))
	o.text("tenant", job.Tenant)
	o.text("kind", job.Kind)
	o.text("id", job.ID)
	o.text("key", job.Key)
	o.text("batch", job.Batch)
	o.payload(job.Payload)
	o.headers(job.Headers)
	switch job.Priority {
	case fairshard.High:
		o.text("priority", "high")
	case fairshard.Low:
		o.text("priority", "low")
	}
	o.duration("delay", job.Delay)
	o.time("run_at", job.RunAt)
	o.time("deadline", job.Deadline)
	o.duration("timeout", job.Timeout)
	o.number("max_attempts", int64(job.MaxAttempts))
	o.duration("dedupe_for", job.DedupeFor)
	o.duration("keep_result", job.KeepResult)
	if info != nil {
		o.member("info", "{")
		o.text("job_id", info.JobID)
		o.text("state", string(info.State))
		o.time("enqueued", info.EnqueuedAt)
		o.time("at", info.At)
		o.number("attempts", int64(info.Attempts))
		o.text("error", info.Error)
		o.text("batch", info.Batch)
		o = append(o, '}')
	}
	return append(o, '}', '\n')
}

// object is JSON that ends within an object. Its methods add a member, unless the value is zero.
type object []byte

func (o *object) separate() {
	if (*o)[len(*o)-1] != '{' {
		*o = append(*o, ',')
	}
}

// member adds a name that needs no escapes, and the start of its value.
func (o *object) member(name, start string) {
	o.separate()
	*o = append(append(append(append(*o, '"'), name...), '"', ':'), start...)
}

// quote adds a string, which has to be UTF-8 unless it is to be encoded.
func quote[T string | []byte](o *object, text T, encoded bool) {
	if encoded {
		*o = append(base64.StdEncoding.AppendEncode(append(*o, '"'), []byte(text)), '"')
	} else {
		*o, _ = jsontext.AppendQuote(*o, text) // Only bad UTF-8 could fail.
	}
}

func (o *object) twin(name, start string, encoded bool) {
	if encoded {
		name += base64Suffix
	}
	o.member(name, start)
}

func (o *object) text(name, text string) {
	if text != "" {
		encoded := !utf8.ValidString(text)
		o.twin(name, "", encoded)
		quote(o, text, encoded)
	}
}

func (o *object) payload(payload []byte) {
	switch {
	case len(payload) == 0:
	case standsAsJSON(payload):
		o.member("payload", "")
		*o = append(*o, payload...)
	default:
		// Escapes would make binary data that happens to be UTF-8 six times as long.
		encoded := !utf8.Valid(payload) || slices.ContainsFunc(payload, func(b byte) bool { return b < ' ' && b != '\n' && b != '\r' && b != '\t' })
		encoded = encoded || len(payload) > MaxLine/3
		o.twin("payload", "", encoded)
		quote(o, payload, encoded)
	}
}

// standsAsJSON reports whether a payload that is written as it is would read back the same.
func standsAsJSON(payload []byte) bool {
	return payload[0] != '"' && payload[0] != 'n' && len(bytes.TrimSpace(payload)) == len(payload) &&
		bytes.IndexByte(payload, '\n') < 0 && bytes.IndexByte(payload, '\r') < 0 &&
		bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) < maxNesting &&
		jsontext.Value(payload).IsValid(lenient)
}

func (o *object) headers(headers map[string]string) {
	if len(headers) == 0 {
		return
	}
	names := slices.Sorted(maps.Keys(headers))
	encoded := slices.ContainsFunc(names, func(name string) bool { return !utf8.ValidString(name) || !utf8.ValidString(headers[name]) })
	o.twin("headers", "{", encoded)
	for _, name := range names {
		o.separate()
		quote(o, name, encoded)
		*o = append(*o, ':')
		quote(o, headers[name], encoded)
	}
	*o = append(*o, '}')
}

func (o *object) number(name string, n int64) {
	if n != 0 {
		o.member(name, "")
		*o = strconv.AppendInt(*o, n, 10)
	}
}

func (o *object) duration(name string, d time.Duration) {
	if d != 0 {
		o.text(name, d.String())
	}
}

func (o *object) time(name string, t time.Time) {
	if !t.IsZero() {
		o.member(name, `"`)
		*o = append(t.UTC().AppendFormat(*o, time.RFC3339Nano), '"')
	}
}
