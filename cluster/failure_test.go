package cluster

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	plain     = Call{Script: echo, Keys: []string{"k"}}
	confirmed = Call{Script: echo, Keys: []string{"k"}, Confirm: ConfirmLive}
)

func TestOnceSendsOnceAndSaysWhatHappened(t *testing.T) {
	for reply, want := range map[string]error{
		hangUp:                               ErrUnknown,
		"HTTP/1.1 400 Bad Request":           ErrUnknown,
		"-TRYAGAIN Multiple keys request":    ErrMigrating,
		"-ASK 7629 127.0.0.1:1":              ErrMigrating,
		"-CLUSTERDOWN The cluster is down":   ErrUnavailable,
		"-LOADING Redis is loading":          ErrUnavailable,
		"-READONLY You can't write":          ErrUnavailable,
		"-OOM command not allowed when used": ErrFull,
		"-ERR Error running script: @user_script:1: OOM command not allowed": ErrFull,
		"-WRONGTYPE Operation against a key":                                 ErrWrongType,
		"-ERR Script attempted to access a non local key":                    ErrUnknown,
		"-NOPERM this user has no permissions":                               nil,
	} {
		f := newFake(t)
		if reply != hangUp {
			reply += "\r\n"
		}
		f.on("EVALSHA", reply)
		_, err := f.client(t).Once(t.Context(), plain)
		if err == nil || f.count("EVALSHA") != 1 {
			t.Fatalf("%q: got %v after %d sends", reply, err, f.count("EVALSHA"))
		}
		for _, kind := range []error{ErrUnknown, ErrUnavailable, ErrMigrating, ErrFull, ErrWrongType} {
			if errors.Is(err, kind) != errors.Is(want, kind) {
				t.Errorf("%q: got %v, want %v", reply, err, want)
			}
		}
	}
}

func TestRetryOutlastsTransientFailures(t *testing.T) {
	f := newFake(t)
	f.on("EVALSHA", "-TRYAGAIN x\r\n", hangUp, "-LOADING x\r\n", "-NOSCRIPT x\r\n")
	f.on("EVAL", okReply)
	if reply, err := f.client(t).Retry(t.Context(), plain); err != nil || reply.Values[0] != "ok" {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestRetryRemembersATryThatMayHaveRun(t *testing.T) {
	for name, test := range map[string]struct {
		replies   []string
		want, not error
		expires   bool
	}{
		"refused throughout": {[]string{"-TRYAGAIN x\r\n"}, ErrMigrating, ErrUnknown, true},
		"lost, then refused": {[]string{hangUp, "-TRYAGAIN x\r\n"}, ErrUnknown, ErrUnavailable, true},
		"lost, then full":    {[]string{hangUp, "-OOM command not allowed\r\n"}, ErrUnknown, ErrUnavailable, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t)
			f.on("EVALSHA", test.replies...)
			_, err := f.client(t).Retry(within(t, time.Second), plain)
			if errors.Is(err, ErrUnknown) && errors.Is(test.not, ErrUnknown) && !strings.Contains(err.Error(), "TRYAGAIN") {
				return // the deadline fell while a try was in flight
			}
			if !errors.Is(err, test.want) || errors.Is(err, test.not) || errors.Is(err, context.DeadlineExceeded) != test.expires {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestMovedIsFollowedAndLearned(t *testing.T) {
	old, owner := newFake(t), newFake(t)
	old.believe(1, old)
	owner.believe(2, owner)
	old.on("EVALSHA", "-MOVED 7629 "+owner.addr+"\r\n")
	c := clusterOf(t, old)
	for range 3 {
		if _, err := c.Once(t.Context(), confirmed); err != nil {
			t.Fatal(err)
		}
	}
	if old.count("EVALSHA") != 1 || owner.count("EVALSHA") != 3 {
		t.Errorf("the old owner had %d calls and the new %d", old.count("EVALSHA"), owner.count("EVALSHA"))
	}
	if _, err := old.client(t).Retry(t.Context(), plain); err == nil || !strings.Contains(err.Error(), "NewClusterClient") {
		t.Errorf("a plain client on a cluster node: got %v", err)
	}
}

func TestCallsLeaveAFrozenPrimaryOnceItIsReplaced(t *testing.T) {
	t.Parallel()
	old, heir := newFake(t), newFake(t)
	old.believe(1, old, replica{fake: heir, flags: "slave"})
	heir.believe(1, old, replica{fake: heir, flags: "slave"})
	old.on("EVALSHA", silence)
	old.on("BLMOVE", silence)
	c := clusterOf(t, old)
	results := make(chan error, 2)
	go func() {
		_, err := c.Once(t.Context(), plain)
		results <- err
	}()
	go func() {
		_, err := c.Move(t.Context(), "a", "b", time.Hour)
		results <- err
	}()
	eventually(t, "both are sent", func() bool { return old.count("EVALSHA")+old.count("BLMOVE") == 2 })
	old.freeze()

	asked := heir.count("CLUSTER SLOTS")
	eventually(t, "another node is asked twice", func() bool { return heir.count("CLUSTER SLOTS") >= asked+2 })
	if len(results) > 0 {
		t.Fatalf("gave up on a node that is still the primary: %v", <-results)
	}
	heir.believe(2, heir)
	for range 2 {
		if err := <-results; !errors.Is(err, ErrUnknown) || !errors.Is(err, errDeposed) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := c.Once(t.Context(), plain); err != nil {
		t.Error(err)
	}
	eventually(t, "the old primary has no connections", func() bool { return old.openConns() == 0 })
}

func TestIsolatedPrimaryIsNotBelieved(t *testing.T) {
	t.Parallel()
	old, heir := newFake(t), newFake(t)
	old.believe(1, old, replica{fake: heir, flags: "slave,fail?"})
	old.on("WAIT", ":0\r\n")
	c := clusterOf(t, old)
	if _, err := c.Once(t.Context(), confirmed); !errors.Is(err, ErrUnknown) {
		t.Fatalf("an unconfirmed write: got %v", err)
	}
	heir.believe(2, heir)
	if _, err := c.Retry(within(t, 8*time.Second), confirmed); err != nil || heir.count("EVALSHA") != 1 {
		t.Fatalf("got %v, and %d calls to the new primary", err, heir.count("EVALSHA"))
	}
	for range 5 {
		if topology, err := c.Topology(t.Context()); err != nil || topology.NodeFor("k").Addr != heir.addr {
			t.Fatalf("got %+v, %v", topology, err)
		}
	}
}

func TestSentinelFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	old, heir := newFake(t), newFake(t)
	var named atomic.Pointer[fake]
	named.Store(old)
	c := newClient(t, redis.NewClient(&redis.Options{
		Addr: sentinelAddr,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, named.Load().addr)
		},
	}))
	if _, err := c.Once(t.Context(), plain); err != nil {
		t.Fatal(err)
	}
	named.Store(heir) // and the old primary carries on, unaware
	eventually(t, "calls reach the new primary", func() bool {
		_, err := c.Once(t.Context(), plain)
		return err == nil && heir.count("EVALSHA") > 0
	})
}

func TestSentinelAddrIsGoRedis(t *testing.T) {
	c := newClient(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "m"}))
	if c.mode != modeSentinel {
		t.Errorf("a failover client has mode %d", c.mode)
	}
}

func TestFrozenNodeHonoursTheDeadline(t *testing.T) {
	f := newFake(t)
	c := f.client(t)
	if _, err := c.Once(t.Context(), plain); err != nil {
		t.Fatal(err)
	}
	f.freeze()
	for _, want := range []error{ErrUnknown, ErrUnavailable} { // sent, then stuck in the handshake
		if _, err := c.Once(within(t, 200*time.Millisecond), plain); !errors.Is(err, want) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestMoveNoticesAFrozenNode(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.on("BLMOVE", silence)
	if _, err := f.client(t).Move(within(t, 8*time.Second), "a", "b", 50*time.Millisecond); !errors.Is(err, errSilent) {
		t.Errorf("got %v", err)
	}
	if args := f.lastArgs("BLMOVE"); f.count("BLMOVE") != 1 || args[5] != "0.050" {
		t.Errorf("sent %q %d times", args, f.count("BLMOVE"))
	}
}

func TestUnusedConnectionsAreClosed(t *testing.T) {
	f := newFake(t)
	c := f.client(t)
	if _, err := c.Once(t.Context(), plain); err != nil {
		t.Fatal(err)
	}
	for range idleAfter + 1 {
		c.node(f.addr).patrol(&activity{})
	}
	eventually(t, "the connection is closed", func() bool { return f.openConns() == 0 })
	if _, err := c.Once(t.Context(), plain); err != nil {
		t.Error(err)
	}
}

func TestCloseInterruptsCalls(t *testing.T) {
	f := newFake(t)
	f.on("EVALSHA", silence)
	c := f.client(t)
	result := make(chan error)
	go func() {
		_, err := c.Retry(t.Context(), plain)
		result <- err
	}()
	eventually(t, "the call is sent", func() bool { return f.count("EVALSHA") == 1 })
	_ = c.Close()
	if err := <-result; !errors.Is(err, ErrClosed) || !errors.Is(err, ErrUnknown) {
		t.Errorf("in flight: got %v", err)
	}
	if _, err := c.Once(t.Context(), plain); !errors.Is(err, ErrClosed) || errors.Is(err, ErrUnknown) {
		t.Errorf("afterwards: got %v", err)
	}
	eventually(t, "no connection is left", func() bool { return f.openConns() == 0 })
}
