package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fairshard/fairshard"
)

// MaxLine is the most bytes in a line: enough for the largest payload that a queue can take, in base64.
const MaxLine = 96 << 20

const readSize = 64 << 10

var byteOrderMark = []byte("\uFEFF")

// LineError is what is wrong with one line, or why its job was not stored.
type LineError struct {
	// Line counts from 1.
	Line int
	Err  error
}

// Error names the line and the cause.
func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *LineError) Unwrap() error { return e.Err }

// MarshalJSON writes an object of line and error.
func (e LineError) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Line  int    `json:"line"`
		Error string `json:"error"`
	}{e.Line, e.Err.Error()}, jsontext.AllowInvalidUTF8(true))
}

func invalid(format string, values ...any) error {
	return fmt.Errorf("%w: %s", fairshard.ErrInvalid, fmt.Sprintf(format, values...))
}

func tooLong(limit int) error {
	return fmt.Errorf("%w: %w: it is over the limit of %d bytes for one job", fairshard.ErrInvalid, fairshard.ErrTooLarge, limit)
}

// element is the text of one job or policy, which lasts only until the next is read.
type element struct {
	text []byte
	line int
	// end counts the bytes of input up to its end.
	end int64
}

func asText(r io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(r, readSize), unicode.BOMOverride(transform.Nop))
}

// brokenReader remembers why its reader failed.
type brokenReader struct {
	io.Reader
	err error
}

func (r *brokenReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// splitLines calls yield for each line that is not blank, until that returns false.
func splitLines(r io.Reader, limit int, yield func(element) bool) error {
	in := &brokenReader{Reader: asText(r)}
	var e element
	searched := 0 // so that a long line, which comes in many reads, is searched once
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, limit+len("\r\n"))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		length := searched + bytes.IndexByte(data[searched:], '\n') + 1
		if length == searched {
			// What a failed read leaves is only the start of a line.
			if length = len(data); !atEOF || length == 0 || in.err != nil {
				searched = length
				return 0, nil, in.err
			}
		}
		searched, e.end = 0, e.end+int64(length)
		return length, data[:length], nil
	})
	for lines.Scan() {
		// Files that were joined have their marks in the middle.
		e.line, e.text = e.line+1, bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), byteOrderMark))
		if len(e.text) > limit {
			return &LineError{e.line, tooLong(limit)}
		}
		if len(e.text) > 0 && !yield(e) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return &LineError{e.line + 1, tooLong(limit)}
	} else if lines.Err() != nil {
		return &LineError{e.line + 1, lines.Err()}
	}
	return nil
}

// splitArray is like splitLines for the elements of one array.
func splitArray(r io.Reader, limit int, yield func(element) bool) error {
	in := &brokenReader{Reader: asText(r)}
	ration := &io.LimitedReader{R: in, N: int64(limit) + readSize}
	d, position := jsontext.NewDecoder(ration, jsontext.AllowDuplicateNames(true)), 1
	fail := func(err error) error {
		switch {
		case in.err != nil:
			err = in.err
		case ration.N == 0:
			err = tooLong(limit)
		default:
			err = syntaxError(err)
		}
		return &LineError{position, err}
	}

	if open, err := d.ReadToken(); err != nil {
		return fail(err)
	} else if open.Kind() != '[' {
		return &LineError{position, invalid("it is not a JSON array")}
	}
	for ; d.PeekKind() != ']'; position++ {
		text, err := d.ReadValue()
		if err != nil {
			return fail(err)
		}
		if len(text) > limit {
			return &LineError{position, tooLong(limit)}
		}
		if ration.N = int64(limit) + readSize; !yield(element{text: text, line: position, end: d.InputOffset()}) {
			return nil
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return fail(err)
	}
	if _, err := d.ReadToken(); err == nil {
		return &LineError{position, invalid("there is more after the array")}
	} else if !errors.Is(err, io.EOF) {
		return fail(err)
	}
	return nil
}
