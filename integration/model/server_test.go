package model

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/integration/harness"
)

const (
	clockKey  = "clock"
	realClock = "call('TIME')"
	testClock = "{ call('GET', '" + clockKey + "'), 0 }"
)

// smallBounds lets short runs fill a lane's segments and the processing list.
var smallBounds = map[string]string{"SEGMENT = 8192": "SEGMENT = 3", "1000 - call('LLEN', key.processing)": "4 - call('LLEN', key.processing)"}

// passTime sets the scripts' clock, and ages the keys that expire by as much.
var passTime = redis.NewScript(`
redis.call('SET', KEYS[1], ARGV[1])
for _, name in ipairs(redis.call('KEYS', '*')) do
  local left = redis.call('PTTL', name)
  if left >= 0 then redis.call('PEXPIRE', name, string.format('%d', left - ARGV[2])) end
end
return 0`)

// server is a real Redis whose scripts read the time from a key, so that every run can be repeated exactly.
type server struct {
	rdb    redis.UniversalClient
	client *cluster.Client

	swaps    map[string]string // further text to replace in scripts
	swapped  sync.Map          // those of the swaps that some script had
	digests  sync.Map          // of each script as written, to that of the script as sent
	loseNext atomic.Bool       // cut the connection in place of the next script's reply
}

func newServer(t *testing.T, swaps map[string]string) *server {
	servers := harness.New(t, harness.Options{Topology: harness.Single})
	s := &server{rdb: servers.Client(t), swaps: swaps}
	options := servers.ClientOptions()
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &wire{Conn: conn, server: s}, nil
	}
	var err error
	s.client, err = cluster.New(harness.Connect(t, options))
	harness.Must(t, err)
	t.Cleanup(func() {
		s.client.Close()
		for text := range swaps {
			if _, found := s.swapped.Load(text); !found {
				t.Errorf("no script has %q", text)
			}
		}
	})
	return s
}

// wire swaps the clock of the scripts that pass through it.
type wire struct {
	net.Conn
	server  *server
	pending []byte
	script  atomic.Bool // the last command ran one
}

func (w *wire) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		words, rest := splitCommand(w.pending)
		if words == nil {
			return len(p), nil
		}
		if err := w.rewrite(words); err != nil {
			return 0, err
		}
		out := fmt.Appendf(nil, "*%d\r\n", len(words))
		for _, word := range words {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
		}
		if _, err := w.Conn.Write(out); err != nil {
			return 0, err
		}
		w.pending = rest
	}
}

func (w *wire) rewrite(words [][]byte) error {
	w.script.Store(bytes.HasPrefix(words[0], []byte("EVAL")))
	switch string(words[0]) {
	case "EVAL":
		if bytes.Count(words[1], []byte(realClock)) != 1 {
			return errors.New("a script does not read the clock as the model expects")
		}
		sent := bytes.Replace(words[1], []byte(realClock), []byte(testClock), 1)
		for text, replacement := range w.server.swaps {
			if bytes.Contains(sent, []byte(text)) {
				sent = bytes.ReplaceAll(sent, []byte(text), []byte(replacement))
				w.server.swapped.Store(text, true)
			}
		}
		w.server.digests.Store(digest(words[1]), digest(sent))
		words[1] = sent
	case "EVALSHA":
		if sent, known := w.server.digests.Load(string(words[1])); known {
			words[1] = []byte(sent.(string))
		}
	}
	return nil
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 && p[0] == '*' && w.script.Load() && w.server.loseNext.CompareAndSwap(true, false) {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func digest(script []byte) string {
	sum := sha1.Sum(script)
	return hex.EncodeToString(sum[:])
}

// splitCommand returns no words until the buffer has a whole command.
func splitCommand(buffer []byte) (words [][]byte, rest []byte) {
	header, rest, whole := bytes.Cut(buffer, []byte("\r\n"))
	if !whole {
		return nil, nil
	}
	for range number(string(header[1:])) {
		if header, rest, whole = bytes.Cut(rest, []byte("\r\n")); !whole {
			return nil, nil
		}
		length := number(string(header[1:]))
		if len(rest) < length+2 {
			return nil, nil
		}
		words, rest = append(words, rest[:length]), rest[length+2:]
	}
	return words, rest
}
