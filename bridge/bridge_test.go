package bridge_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/bridge"
	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
	"github.com/fairshard/fairshard/tenant"
)

type rig struct {
	t      *testing.T
	server *miniredis.Miniredis
	rdb    *redis.Client
	q      *fairshardtest.Queue
}

// newRig pushes the entries with LPUSH.
func newRig(t *testing.T, entries ...string) rig {
	t.Helper()
	t.Parallel()
	r := rig{t: t, server: miniredis.RunT(t), q: fairshardtest.New(t, fairshardtest.Options{Queue: fairshard.Options{MaxPayload: 8}})}
	r.rdb = redis.NewClient(&redis.Options{Addr: r.server.Addr()})
	t.Cleanup(func() { r.rdb.Close() })
	for _, entry := range entries {
		if _, err := r.server.Lpush("old", entry); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func (r rig) start(options bridge.Options) {
	options.Logger = slog.New(slog.DiscardHandler)
	var running sync.WaitGroup
	running.Go(func() {
		if err := bridge.Run(r.t.Context(), r.rdb, "old", r.q.Queue, options); err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(running.Wait)
}

// expect waits for the list's server to hold only the given keys, and then for the queue to run the payloads.
func (r rig) expect(payloads []string, keys ...string) {
	r.t.Helper()
	var got []string
	for deadline, emptied := time.Now().Add(time.Minute), false; !emptied; time.Sleep(10 * time.Millisecond) {
		if emptied = slices.Equal(r.server.Keys(), keys); time.Now().After(deadline) {
			r.t.Fatalf("the keys are still %q", r.server.Keys())
		}
		for _, event := range r.q.Run(func(context.Context, *consumer.Job) error { return nil }) {
			got = append(got, string(event.Job.Payload))
		}
	}
	if !slices.Equal(got, payloads) {
		r.t.Errorf("ran %q, want %q", got, payloads)
	}
}

func TestBridgesTakeTurnsAndKeepTheOrder(t *testing.T) {
	entries := []string{"", "\x00\xff"}
	for i := range 1100 {
		entries = append(entries, strconv.Itoa(i))
	}
	r := newRig(t, entries...)
	r.start(bridge.Options{Lease: time.Hour})
	r.start(bridge.Options{Lease: time.Hour})
	r.expect(entries)
}

func TestListPushedOnTheRightIsReadFromTheLeft(t *testing.T) {
	r := newRig(t, "c", "b", "a")
	r.start(bridge.Options{PushedRight: true})
	r.expect([]string{"a", "b", "c"})
}

func TestEntriesOfABridgeThatDiedGoToAnother(t *testing.T) {
	r := newRig(t, "a", "b")
	died := make(chan struct{})
	r.start(bridge.Options{Convert: func([]byte) (fairshard.Job, error) {
		close(died)
		runtime.Goexit()
		return fairshard.Job{}, nil
	}})
	<-died
	r.rdb.LPush(t.Context(), "old", "c")
	r.start(bridge.Options{})
	r.server.FastForward(15 * time.Second)
	r.expect([]string{"a", "b", "c"})
}

func TestBadEntriesAreSetAsideAndAFullBacklogIsWaitedFor(t *testing.T) {
	r := newRig(t, "a", "garbled", "far too large", "b", "c")
	if err := r.q.SetPolicy(t.Context(), "acme", tenant.Policy{MaxBacklog: 2}); err != nil {
		t.Fatal(err)
	}
	r.start(bridge.Options{Convert: func(entry []byte) (fairshard.Job, error) {
		if string(entry) == "garbled" {
			return fairshard.Job{}, errors.New("not ours")
		}
		return fairshard.Job{Tenant: "acme", Payload: entry}, nil
	}})
	r.expect([]string{"a", "b", "c"}, bridge.RejectedList("old"))
	if got, err := r.server.List(bridge.RejectedList("old")); !slices.Equal(got, []string{"garbled", "far too large"}) {
		t.Errorf("rejected %q, %v", got, err)
	}
}

func TestRunFailsOnWhatCannotMend(t *testing.T) {
	r := newRig(t, "a")
	r.server.HSet("hash", "a", "b")
	check := func(list string, options bridge.Options, want error) {
		t.Helper()
		if err := bridge.Run(t.Context(), r.rdb, list, r.q.Queue, options); !errors.Is(err, want) || !strings.Contains(err.Error(), list) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	check("", bridge.Options{}, fairshard.ErrInvalid)
	check("old", bridge.Options{Lease: -1}, fairshard.ErrInvalid)
	check("hash", bridge.Options{}, fairshard.ErrWrongType)
	r.q.Close()
	check("old", bridge.Options{}, fairshard.ErrClosed)
	if held, _ := r.server.List("{old}:fairshard-held"); !slices.Equal(held, []string{"a"}) {
		t.Errorf("the held list has %q", held)
	}
}

func TestSideListsShareTheListsSlot(t *testing.T) {
	for _, list := range []string{"plain", "app:{tag}:list", "a{}b", "a}b", "a{b"} {
		if name := bridge.RejectedList(list); cluster.Slot(name) != cluster.Slot(list) || !strings.Contains(name, list) {
			t.Errorf("%q has %q", list, name)
		}
	}
}
