package cluster

import (
	"bufio"
	"strconv"
	"strings"
	"sync"
)

const (
	// arenaSize is how many bytes of short strings share one allocation, and so
	// how much memory one of them can keep alive.
	arenaSize = 4 << 10
	// maxLength is Redis's own limit on a string, and refuses a garbled length
	// before it is allocated.
	maxLength = 512 << 20
	// maxPrealloc bounds the room made for an array before its elements arrive.
	maxPrealloc = 1 << 16
)

// wire reads and writes RESP2. A connection borrows one for each exchange, so
// idle connections hold no buffers. Write errors surface in flush.
type wire struct {
	r     *bufio.Reader
	w     *bufio.Writer
	conn  *conn
	arena strings.Builder
}

var (
	largeWires = wirePool(64 << 10)
	smallWires = wirePool(2 << 10)
)

func wirePool(size int) *sync.Pool {
	return &sync.Pool{New: func() any {
		return &wire{r: bufio.NewReaderSize(nil, size), w: bufio.NewWriterSize(nil, size)}
	}}
}

func (w *wire) attach(cn *conn) {
	w.conn = cn
	w.r.Reset(cn)
	w.w.Reset(cn)
	w.arena.Reset()
}

func (w *wire) header(kind byte, n int) {
	b := append(w.w.AvailableBuffer(), kind)
	b = strconv.AppendInt(b, int64(n), 10)
	_, _ = w.w.Write(append(b, '\r', '\n'))
}

func (w *wire) bulks(args ...string) {
	const framing = 16
	for _, arg := range args {
		if len(arg)+framing > w.w.Available() {
			w.header('$', len(arg))
			_, _ = w.w.WriteString(arg)
			_, _ = w.w.WriteString("\r\n")
			continue
		}
		b := append(w.w.AvailableBuffer(), '$')
		b = strconv.AppendInt(b, int64(len(arg)), 10)
		b = append(append(b, '\r', '\n'), arg...)
		_, _ = w.w.Write(append(b, '\r', '\n'))
	}
}

func (w *wire) command(args ...string) {
	w.header('*', len(args))
	w.bulks(args...)
}

func (w *wire) flush() error { return w.w.Flush() }

// next reads the line that starts an element. For a bulk string or an array, n
// is its length, or -1 for nil. text is valid until the next read.
func (w *wire) next() (kind byte, text []byte, n int, err error) {
	line, err := w.r.ReadSlice('\n')
	if err == bufio.ErrBufferFull { //nolint:errorlint // bufio returns it bare
		start := string(line)
		line, err = w.r.ReadBytes('\n')
		line = append([]byte(start), line...)
	}
	if err != nil {
		return 0, nil, 0, err
	}
	if len(line) < 3 {
		return 0, nil, 0, errProtocol
	}
	kind, text = line[0], line[1:len(line)-2]
	switch kind {
	case '+', '-', ':':
		return kind, text, 0, nil
	case '$', '*':
		if n, err = strconv.Atoi(string(text)); err == nil && n >= -1 && n <= maxLength {
			return kind, nil, n, nil
		}
	}
	return 0, nil, 0, errProtocol
}

// keep copies b to the arena. left is how many more elements the reply has.
func (w *wire) keep(b []byte, left int) string {
	if w.arena.Cap()-w.arena.Len() < len(b) {
		w.arena.Reset()
		w.arena.Grow(max(len(b), min(arenaSize, len(b)+min(w.r.Buffered(), left*arenaSize))))
	}
	start := w.arena.Len()
	w.arena.Write(b)
	return w.arena.String()[start:]
}

// scalar finishes reading an element that is not an array.
func (w *wire) scalar(kind byte, text []byte, n, left int) (string, error) {
	switch {
	case kind != '$' || n < 0:
		return w.keep(text, left), nil
	case n <= arenaSize/4:
		b, err := w.r.Peek(n + 2)
		if err != nil {
			return "", err
		}
		s := w.keep(b[:n], left)
		_, err = w.r.Discard(n + 2)
		return s, err
	}
	var long strings.Builder
	long.Grow(n)
	for long.Len() < n {
		b, err := w.r.Peek(min(n-long.Len(), max(w.r.Buffered(), 1)))
		if err != nil {
			return "", err
		}
		long.Write(b)
		_, _ = w.r.Discard(len(b))
	}
	_, err := w.r.Discard(2)
	return long.String(), err
}

// readFlat returns the strings of one reply, flattening its arrays. A
// replyError means that the whole reply was an error.
func (w *wire) readFlat() (values []string, err error) {
	for left, first := 1, true; left > 0; first = false {
		kind, text, n, err := w.next()
		left--
		switch {
		case err != nil:
			return nil, err
		case first && kind == '-':
			return nil, replyError(text)
		case first && n < 0:
		case kind == '*':
			if first {
				values = make([]string, 0, min(n, maxPrealloc))
			}
			left += max(n, 0)
		default:
			s, err := w.scalar(kind, text, n, left)
			if err != nil {
				return nil, err
			}
			values = append(values, s)
		}
	}
	return values, nil
}

// skipString discards a reply that is a string, and reports whether it was not nil.
func (w *wire) skipString() (present bool, err error) {
	kind, text, n, err := w.next()
	switch {
	case err != nil:
		return false, err
	case kind == '-':
		return false, replyError(text)
	case n < 0:
		return false, nil
	case kind != '$':
		return false, errProtocol
	}
	_, err = w.r.Discard(n + 2)
	return err == nil, err
}

// value is a reply of any shape.
type value struct {
	text    string
	items   []value
	refusal replyError // empty unless the reply is an error
}

func (v value) number() int {
	n, _ := strconv.Atoi(v.text)
	return n
}

func (w *wire) readValue() (v value, err error) {
	kind, text, n, err := w.next()
	switch {
	case err != nil:
	case kind == '-':
		v.refusal = replyError(text)
	case kind == '*':
		for ; n > 0 && err == nil; n-- {
			var item value
			item, err = w.readValue()
			v.items = append(v.items, item)
		}
	default:
		v.text, err = w.scalar(kind, text, n, 0)
	}
	return v, err
}
