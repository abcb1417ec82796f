package terminal

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSONWriter passes JSON on with the same meaning, but with escapes for the control and format characters that
// JSON allows as they are, and that a terminal may obey.
type JSONWriter struct {
	out io.Writer
	// pending is the start of a character whose end has not been written yet.
	pending []byte
}

// NewJSONWriter returns a JSONWriter that writes to out.
func NewJSONWriter(out io.Writer) *JSONWriter { return &JSONWriter{out: out} }

// Write implements [io.Writer].
func (w *JSONWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	safe := make([]byte, 0, len(w.pending))
	for utf8.FullRune(w.pending) {
		r, size := utf8.DecodeRune(w.pending)
		if w.pending = w.pending[size:]; r < '\x7f' || unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	if _, err := w.out.Write(safe); err != nil {
		return 0, err
	}
	return len(p), nil
}
