package jobfile

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/fairshard/fairshard"
)

var priorities = map[string]fairshard.Priority{
	"high": fairshard.High, "normal": fairshard.Normal, "low": fairshard.Low,
	"1": fairshard.High, "0": fairshard.Normal, "-1": fairshard.Low,
}

var jobFields = []field[fairshard.Job]{
	{"tenant", true, func(j *fairshard.Job, v value) error { return v.text(&j.Tenant) }},
	{"payload", true, setPayload},
	{"kind", true, func(j *fairshard.Job, v value) error { return v.text(&j.Kind) }},
	{"id", true, func(j *fairshard.Job, v value) error { return v.text(&j.ID) }},
	{"key", true, func(j *fairshard.Job, v value) error { return v.text(&j.Key) }},
	{"batch", true, func(j *fairshard.Job, v value) error { return v.text(&j.Batch) }},
	{"headers", true, setHeaders},
	{"priority", false, setPriority},
	{"delay", false, func(j *fairshard.Job, v value) error { return v.duration(&j.Delay) }},
	{"run_at", false, func(j *fairshard.Job, v value) error { return v.time(&j.RunAt) }},
	{"deadline", false, func(j *fairshard.Job, v value) error { return v.time(&j.Deadline) }},
	{"timeout", false, func(j *fairshard.Job, v value) error { return v.duration(&j.Timeout) }},
	{"max_attempts", false, func(j *fairshard.Job, v value) error { return wholeNumber(v, &j.MaxAttempts) }},
	{"dedupe_for", false, func(j *fairshard.Job, v value) error { return v.duration(&j.DedupeFor) }},
	{"keep_result", false, func(j *fairshard.Job, v value) error { return v.duration(&j.KeepResult) }},
	{"info", false, func(*fairshard.Job, value) error { return nil }},
}

func setPayload(j *fairshard.Job, v value) (err error) {
	if j.Payload = v.Value; v.isString() || v.base64 {
		j.Payload, err = v.bytes()
	}
	return err
}

func setPriority(j *fairshard.Job, v value) error {
	var known bool
	if j.Priority, known = priorities[string(v.content())]; !known {
		return v.want(`"high", "normal" or "low"`)
	}
	return nil
}

func setHeaders(j *fairshard.Job, v value) error {
	if v.Kind() != '{' {
		return v.want("an object of strings")
	}
	p := parsers.Get().(*parser)
	defer p.release()
	p.input = *bytes.NewBuffer(v.Value)
	d := &p.decoder
	d.Reset(&p.input, lenient)
	next := func(into *string) error {
		raw, err := d.ReadValue()
		if err != nil {
			return err
		}
		return value{Value: raw, base64: v.base64}.text(into)
	}

	j.Headers = map[string]string{}
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != '}' {
		var name, text string
		err = errors.Join(next(&name), next(&text))
		if _, twice := j.Headers[name]; twice && err == nil {
			return fmt.Errorf("%.64q is given twice", name)
		}
		j.Headers[name] = text
	}
	return err
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// release returns the parser to the pool, without the text that it last read.
func (p *parser) release() {
	p.input = bytes.Buffer{}
	p.decoder.Reset(&p.input, lenient)
	parsers.Put(p)
}

// Parse reads one job, which may span lines. Its payload may be a part of object. Errors are [fairshard.ErrInvalid].
func Parse(object []byte) (job fairshard.Job, err error) {
	p := parsers.Get().(*parser)
	defer p.release()
	if err := parseObject(p, bytes.TrimPrefix(object, byteOrderMark), jobFields, &job); err != nil {
		return fairshard.Job{}, err
	}
	return job, nil
}
