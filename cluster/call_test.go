package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

var (
	echo      = NewScript("echo", `return ARGV`)
	increment = NewScript("increment", `return {redis.call('INCR', KEYS[1])}`)
)

func newClient(t testing.TB, rdb redis.UniversalClient) *Client {
	t.Helper()
	c, err := New(rdb)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.Close()
		_ = rdb.Close()
	})
	return c
}

func onMiniredis(t testing.TB) (*Client, *miniredis.Miniredis) {
	t.Helper()
	server := miniredis.RunT(t)
	return newClient(t, redis.NewClient(&redis.Options{Addr: server.Addr()})), server
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestArgumentsAndRepliesSurviveIntact(t *testing.T) {
	c, _ := onMiniredis(t)
	many := make([]string, 3000)
	for i := range many {
		many[i] = strings.Repeat(strconv.Itoa(i), i%400)
	}
	for name, args := range map[string][]string{
		"none":   {},
		"binary": {"", "\r\n", "\x00\xff", "$-1\r\n"},
		"many":   many,
		"large":  {"a", strings.Repeat("0123456789abcdef", 1<<18), "z"},
	} {
		reply, err := c.Once(t.Context(), Call{Script: echo, Keys: []string{"k"}, Args: args, Confirm: ConfirmLive})
		if err != nil || !slices.Equal(reply.Values, args) {
			t.Errorf("%s: got %d values, %v; want the %d sent", name, len(reply.Values), err, len(args))
		}
	}
	reply, err := c.Once(t.Context(), Call{Script: NewScript("mixed", `return {-7, false, 'x'}`)})
	if want := []string{"-7", "", "x"}; err != nil || !slices.Equal(reply.Values, want) {
		t.Errorf("got %q, %v; want %q", reply.Values, err, want)
	}
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	c, _ := onMiniredis(t)
	var callers sync.WaitGroup
	for i := range 2 * maxScripts {
		callers.Go(func() {
			args := []string{strconv.Itoa(i)}
			if reply, err := c.Once(t.Context(), Call{Script: echo, Args: args}); err != nil || !slices.Equal(reply.Values, args) {
				t.Errorf("sent %q, got %q, %v", args, reply.Values, err)
			}
		})
	}
	callers.Wait()
}

func TestScriptFailuresAreTold(t *testing.T) {
	c, server := onMiniredis(t)
	_, err := c.Retry(t.Context(), Call{Script: NewScript("refuse", `return redis.error_reply('FAIRSHARD BACKLOG over WRONGTYPE 5')`)})
	if own, ok := errors.AsType[*ScriptError](err); !ok || *own != (ScriptError{"BACKLOG", "over WRONGTYPE 5"}) {
		t.Errorf("own refusal: got %#v", err)
	}
	server.HSet("hash", "f", "v")
	if _, err = c.Retry(t.Context(), Call{Script: increment, Keys: []string{"hash"}}); !errors.Is(err, ErrWrongType) {
		t.Errorf("wrong type: got %v", err)
	}
	_, err = c.Retry(t.Context(), Call{Script: increment, Keys: []string{"n"}, Confirm: ConfirmRequired})
	if !errors.Is(err, ErrNoReplica) || server.Exists("n") {
		t.Errorf("no replica: got %v, and written = %v", err, server.Exists("n"))
	}
}

func TestEndedContextSendsNothing(t *testing.T) {
	c, server := onMiniredis(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Retry(ctx, Call{Script: increment, Keys: []string{"n"}})
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnknown) || server.Exists("n") {
		t.Errorf("got %v, and written = %v", err, server.Exists("n"))
	}
}

func TestMove(t *testing.T) {
	c, server := onMiniredis(t)
	if moved, err := c.Move(t.Context(), "from", "to", 20*time.Millisecond); moved || err != nil {
		t.Fatalf("empty list: got %v, %v", moved, err)
	}
	large := strings.Repeat("x", 3<<20)
	_, _ = server.Push("from", "left", large)
	if moved, err := c.Move(t.Context(), "from", "to", time.Second); !moved || err != nil {
		t.Fatalf("got %v, %v", moved, err)
	}
	if to, _ := server.List("to"); !slices.Equal(to, []string{large}) {
		t.Error("the rightmost entry did not move")
	}
	server.HSet("hash", "f", "v")
	if _, err := c.Move(t.Context(), "hash", "to", time.Second); !errors.Is(err, ErrWrongType) || !strings.Contains(err.Error(), `"hash"`) {
		t.Errorf("wrong type: got %v", err)
	}
	if n := server.TotalConnectionCount(); n != 1 {
		t.Errorf("used %d connections, want 1", n)
	}
	if _, err := c.Move(within(t, 50*time.Millisecond), "empty", "to", time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("interrupted: got %v", err)
	}
}
