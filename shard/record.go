package shard

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"
)

// A record is a head, which scripts read and rewrite (lua/lib/record.lua), then a tail that only Go reads. In the
// head, numbers are big-endian, times are milliseconds in six bytes, and a text has a two-byte length.
//
//	head: version, lane, linked, progress, trial, counted, losses, strikes (a byte each), attempts (2), ready, error,
//	      tenant; if linked > 0: the lengths of key, ID and batch, then their bytes; if linked > 1: dedupe window,
//	      result retention
//	tail: enqueued, extras (a byte); if extras is 1: kind, max attempts (2), timeout, deadline, header count (2),
//	      each header's name and value; then the payload
const (
	recordVersion = 1

	// maxErrorLength is the most bytes of an error's text that a job keeps.
	maxErrorLength = 1024
)

var errBadRecord = errors.New("the job's record is damaged, or of a later version")

// Record is a job as stored. Each text but the payload must be shorter than 64 KiB, and times keep milliseconds.
type Record struct {
	Tenant, Key, CallerID, Batch, Kind string
	Payload                            []byte
	Headers                            map[string]string

	// Priority is 1 for high, 0 for normal and -1 for low.
	Priority int
	// MaxAttempts and Timeout are 0 for the consumer's default.
	MaxAttempts           int
	Timeout               time.Duration
	DedupeFor, KeepResult time.Duration
	Deadline              time.Time

	Enqueued time.Time
	// Ready is when the job could, or can, first be claimed for its next attempt.
	Ready time.Time
	// Attempts counts failures, and Losses the leases lost since its handler last returned.
	Attempts, Losses int
	Error            string

	hasProgress bool
	head        string
}

// headWith returns the decoded record's head, which says what there is to clear away when the job ends.
func (r *Record) headWith(progress bool) string {
	if progress {
		return r.head[:3] + "\x01" + r.head[4:]
	}
	return r.head
}

// linkage is above 0 if anything beside its record refers to the job, so that ending it takes more than a delete.
func (r *Record) linkage() byte {
	switch {
	case r.DedupeFor > 0 || r.KeepResult > 0:
		return 2
	case r.Key != "" || r.CallerID != "" || r.Batch != "":
		return 1
	}
	return 0
}

func (r *Record) onlyKey() bool { return r.linkage() == 1 && r.CallerID == "" && r.Batch == "" }
func (r *Record) onlyID() bool  { return r.linkage() == 1 && r.Key == "" && r.Batch == "" }

// Encode returns the stored form of a job that has not yet run.
func (r *Record) Encode() string {
	size := 40 + len(r.Tenant) + len(r.Payload)
	linkage := r.linkage()
	if linkage > 0 {
		size += 18 + len(r.Key) + len(r.CallerID) + len(r.Batch)
	}
	extras := r.Kind != "" || r.MaxAttempts > 0 || r.Timeout > 0 || !r.Deadline.IsZero() || len(r.Headers) > 0
	if extras {
		size += 18 + len(r.Kind)
		for name, value := range r.Headers {
			size += 4 + len(name) + len(value)
		}
	}

	b := append(make([]byte, 0, size), recordVersion, byte(2-r.Priority), linkage, 0, 0, 0, 0, 0, 0, 0)
	b = appendText(appendText(appendTime(b, r.Ready), ""), r.Tenant)
	if linkage > 0 {
		for _, text := range [...]string{r.Key, r.CallerID, r.Batch} {
			b = binary.BigEndian.AppendUint16(b, uint16(len(text)))
		}
		b = append(append(append(b, r.Key...), r.CallerID...), r.Batch...)
	}
	if linkage > 1 {
		b = appendDuration(appendDuration(b, r.DedupeFor), r.KeepResult)
	}
	b = append(appendTime(b, r.Enqueued), 0)
	if extras {
		b[len(b)-1] = 1
		b = binary.BigEndian.AppendUint16(appendText(b, r.Kind), uint16(r.MaxAttempts))
		b = appendTime(appendDuration(b, r.Timeout), r.Deadline)
		b = binary.BigEndian.AppendUint16(b, uint16(len(r.Headers)))
		for name, value := range r.Headers {
			b = appendText(appendText(b, name), value)
		}
	}
	b = append(b, r.Payload...)
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // b is never touched again.
}

func appendText(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

func appendMillis(b []byte, ms int64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(b, uint16(ms>>32)), uint32(ms))
}

// appendDuration rounds up, so that a short duration does not turn into none.
func appendDuration(b []byte, d time.Duration) []byte {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return appendMillis(b, ms)
}

func appendTime(b []byte, t time.Time) []byte {
	if t.IsZero() {
		return appendMillis(b, 0)
	}
	return appendMillis(b, min(max(t.UnixMilli(), 1), 1<<48-1))
}

// Decode reads a record that came in a reply, and takes it over: Payload is part of it, not a copy.
func (r *Record) Decode(record string) error {
	if len(record) < 10 || record[0] != recordVersion {
		return errBadRecord
	}
	linkage := record[2]
	*r = Record{Priority: 2 - int(record[1]), hasProgress: record[3] == 1, Losses: int(record[6])}
	in := recordReader{rest: record[8:]}
	r.Attempts, r.Ready, r.Error, r.Tenant = in.short(), in.time(), in.text(), in.text()
	if linkage > 0 {
		key, id, batch := in.short(), in.short(), in.short()
		r.Key, r.CallerID, r.Batch = in.take(key), in.take(id), in.take(batch)
	}
	if linkage > 1 {
		r.DedupeFor, r.KeepResult = in.duration(), in.duration()
	}
	r.head = record[:len(record)-len(in.rest)]
	r.Enqueued = in.time()
	if in.take(1) == "\x01" {
		r.Kind, r.MaxAttempts, r.Timeout, r.Deadline = in.text(), in.short(), in.duration(), in.time()
		if count := in.short(); count > 0 {
			r.Headers = make(map[string]string, count)
			for range count {
				name := in.text()
				r.Headers[name] = in.text()
			}
		}
	}
	if in.overrun {
		return errBadRecord
	}
	// The reply's memory is on the heap and nothing else reads these bytes, so a handler may even write to them.
	r.Payload = unsafe.Slice(unsafe.StringData(in.rest), len(in.rest)) //nolint:gosec // See above.
	return nil
}

type recordReader struct {
	rest    string
	overrun bool
}

func (in *recordReader) take(n int) string {
	if n > len(in.rest) {
		in.rest, in.overrun = "", true
		return ""
	}
	taken := in.rest[:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *recordReader) unsigned(width int) (n int64) {
	for _, b := range []byte(in.take(width)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (in *recordReader) short() int      { return int(in.unsigned(2)) }
func (in *recordReader) text() string    { return in.take(in.short()) }
func (in *recordReader) time() time.Time { return fromMicros(in.unsigned(6) * 1000) }
func (in *recordReader) duration() time.Duration {
	return time.Duration(in.unsigned(6)) * time.Millisecond
}
