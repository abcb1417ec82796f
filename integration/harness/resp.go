package harness

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"strings"
)

// value is one RESP2 or RESP3 value: its bytes, and the bulk strings in it.
type value struct {
	raw     []byte
	strings []string
}

func (v *value) read(in *bufio.Reader) error {
	line, err := in.ReadBytes('\n')
	if err != nil {
		return err
	}
	v.raw = append(v.raw, line...)
	kind := line[0]
	if strings.IndexByte("$=!*~>%", kind) < 0 {
		return nil
	}
	size, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	if err != nil || size < 0 {
		return err
	}
	switch kind {
	case '$', '=', '!':
		body := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(in, body)
		v.raw, v.strings = append(v.raw, body...), append(v.strings, string(body[:size]))
		return err
	case '%':
		size *= 2
	}
	for range size {
		if err := v.read(in); err != nil {
			return err
		}
	}
	return nil
}
