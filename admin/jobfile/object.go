package jobfile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const base64Suffix = "_base64"

// field is one that an object of type T may have.
type field[T any] struct {
	name string
	// binary says that it has a twin in base64.
	binary bool
	set    func(into *T, v value) error
}

// value is a field's JSON, which is valid and not null.
type value struct {
	jsontext.Value
	base64 bool
}

// parser reads objects. It is not safe for concurrent use.
type parser struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
}

// Names within a payload may repeat. Those of an object's own fields are checked here.
var lenient = jsontext.AllowDuplicateNames(true)

// parseObject gives each field of the object in text to its setter. Values are parts of text.
func parseObject[T any](p *parser, text []byte, fields []field[T], into *T) error {
	p.input = *bytes.NewBuffer(text) // The decoder reads a Buffer's bytes in place.
	d := &p.decoder
	d.Reset(&p.input, lenient)
	open, err := d.ReadToken()
	switch {
	case err != nil:
		return syntaxError(err)
	case open.Kind() == '[':
		return invalid("it is a JSON array; write one object on each line")
	case open.Kind() != '{':
		return invalid("it is not a JSON object")
	}
	for given := 0; d.PeekKind() != '}'; {
		quoted, err := d.ReadValue()
		if err != nil {
			return syntaxError(err)
		}
		full := unquote(quoted)
		name, encoded := bytes.CutSuffix(full, []byte(base64Suffix))
		i := 0
		for i < len(fields) && fields[i].name != string(name) {
			i++
		}
		if i == len(fields) || encoded && !fields[i].binary {
			return unknownField(full, fields)
		}
		raw, err := d.ReadValue()
		switch {
		case err != nil:
			return syntaxError(err)
		case raw[0] == 'n':
			continue
		case given&(1<<i) != 0:
			return invalid("%s is given twice", fields[i].name)
		}
		given |= 1 << i
		end := int(d.InputOffset())
		if err := fields[i].set(into, value{Value: text[end-len(raw) : end : end], base64: encoded}); err != nil {
			return invalid("%s: %v", fields[i].spelling(encoded), err)
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return syntaxError(err)
	}
	if len(bytes.TrimSpace(text[d.InputOffset():])) > 0 {
		return invalid("there is more after the object; write one on each line, with no comma")
	}
	return nil
}

func (f field[T]) spelling(encoded bool) string {
	if encoded {
		return f.name + base64Suffix
	}
	return f.name
}

func unknownField[T any](name []byte, fields []field[T]) error {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return invalid("unknown field %.64q; the fields are %s", name, strings.Join(names, ", "))
}

func syntaxError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return invalid("the JSON is cut short; in JSON Lines each object must be whole on one line")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalid("bad JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
	}
	return invalid("bad JSON: %v", err)
}

// unquote returns the text of a valid JSON string, in place if it has no escapes.
func unquote(quoted []byte) []byte {
	if !slices.Contains(quoted, '\\') {
		return quoted[1 : len(quoted)-1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // The decoder has checked it.
	return text
}

func (v value) isString() bool { return v.Value[0] == '"' }

func (v value) want(what string) error { return fmt.Errorf("%.64q is not %s", v.content(), what) }

func (v value) content() []byte {
	if v.isString() {
		return unquote(v.Value)
	}
	return v.Value
}

func (v value) bytes() ([]byte, error) {
	if !v.isString() {
		return nil, fmt.Errorf("%.64q must be a string, in quotes", []byte(v.Value))
	}
	if !v.base64 {
		return unquote(v.Value), nil
	}
	return base64.StdEncoding.AppendDecode(nil, unquote(v.Value))
}

func (v value) text(into *string) error {
	text, err := v.bytes()
	*into = string(text)
	return err
}

func (v value) number() (float64, error) {
	n, err := strconv.ParseFloat(string(v.Value), 64)
	if err != nil {
		return 0, v.want("a number without quotes")
	}
	return n, nil
}

func wholeNumber[N int | int64](v value, into *N) error {
	n, err := v.number()
	if err == nil && (math.Abs(n) > 1<<53 || float64(N(n)) != n) {
		return v.want("a whole number in range")
	}
	*into = N(n)
	return err
}

func (v value) duration(into *time.Duration) (err error) {
	const form = `a duration such as "1h30m", or a number of seconds`
	if v.isString() {
		if *into, err = time.ParseDuration(string(v.content())); err != nil {
			return v.want(form)
		}
		return nil
	}
	seconds, err := v.number()
	if err != nil || math.Abs(seconds) >= math.MaxInt64/1e9 {
		return v.want(form)
	}
	*into = time.Duration(math.Round(seconds * 1e9))
	return nil
}

func (v value) time(into *time.Time) (err error) {
	if *into, err = time.Parse(time.RFC3339, string(v.content())); err != nil {
		return v.want("an RFC 3339 time such as 2030-01-31T09:00:00Z")
	}
	return nil
}
