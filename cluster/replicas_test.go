package cluster

import (
	"errors"
	"strconv"
	"testing"
	"time"
)

func TestWhichReplicasMustConfirm(t *testing.T) {
	for name, test := range map[string]struct {
		replica
		downSince string
		want      int
	}{
		"healthy":                {replica{flags: "slave"}, "", 1},
		"suspected":              {replica{flags: "slave,fail?"}, "", 1},
		"failed":                 {replica{flags: "slave,fail", hidden: true}, "", 0},
		"with nothing to copy":   {replica{flags: "slave", hidden: true}, "", 1},
		"just cut off":           {replica{flags: "slave", hidden: true}, "1", 1},
		"without its first copy": {replica{flags: "slave", hidden: true}, "-1", 0},
	} {
		t.Run(name, func(t *testing.T) {
			primary := newFake(t)
			test.fake = newFake(t)
			test.on("INFO", bulk("role:slave\r\nmaster_link_down_since_seconds:"+test.downSince+"\r\n"))
			primary.believe(1, primary, test.replica)
			primary.on("WAIT", ":1\r\n")
			reply, err := clusterOf(t, primary).Once(t.Context(), confirmed)
			if err != nil || reply.Replicas != test.want || primary.count("WAIT") != test.want {
				t.Errorf("got %+v, %v after %d WAITs; want %d", reply, err, primary.count("WAIT"), test.want)
			}
		})
	}
}

func TestAddedReplicaIsNoticed(t *testing.T) {
	t.Parallel()
	primary := newFake(t)
	primary.believe(1, primary)
	primary.on("WAIT", ":1\r\n")
	c := clusterOf(t, primary)
	required := Call{Script: echo, Confirm: ConfirmRequired}
	if _, err := c.Retry(t.Context(), required); !errors.Is(err, ErrNoReplica) || primary.count("EVALSHA") != 0 {
		t.Fatalf("got %v after %d sends", err, primary.count("EVALSHA"))
	}
	primary.believe(1, primary, replica{fake: newFake(t), flags: "slave"})
	primary.on("CLUSTER NODES", "-NOPERM no\r\n")
	eventually(t, "a write is confirmed", func() bool {
		reply, _ := c.Once(t.Context(), required)
		return reply.Replicas == 1
	})
}

func TestDemotedPrimaryCountsBeforeTheClusterKnows(t *testing.T) {
	old, heir := newFake(t), newFake(t)
	old.believe(1, old, replica{fake: heir, flags: "slave"})
	c := clusterOf(t, old)
	if _, err := c.Topology(t.Context()); err != nil {
		t.Fatal(err)
	}
	heir.believe(2, heir)
	heir.on("CLUSTER NODES", bulk(heir.addr+" h:1@1 myself,master - 0 0 2 connected 0-16383\n"+
		old.addr+" "+old.addr+"@1 master - 0 0 1 connected\n"))
	old.believe(2, heir, replica{fake: old, flags: "myself,slave"})
	old.on("CLUSTER SLOTS", "-LOADING x\r\n")
	topology, err := c.Topology(t.Context())
	if got := topology.NodeFor("k"); err != nil || got.Addr != heir.addr || len(got.Replicas) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func withReplicas(t *testing.T, n int) *fake {
	f := newFake(t)
	info := "role:master\r\nslave9:ip=h,port=9,state=send_bulk\r\n"
	for i := range n {
		info += "slave" + strconv.Itoa(i) + ":ip=h,port=" + strconv.Itoa(i) + ",state=online\r\n"
	}
	f.on("INFO", bulk(info))
	return f
}

func TestRetryResendsUntilEveryReplicaConfirms(t *testing.T) {
	f := withReplicas(t, 2)
	f.on("WAIT", ":1\r\n", "-UNBLOCKED demoted\r\n", ":2\r\n")
	if reply, err := f.client(t).Retry(t.Context(), confirmed); err != nil || reply.Replicas != 2 || f.count("EVALSHA") != 3 {
		t.Errorf("got %+v, %v after %d sends", reply, err, f.count("EVALSHA"))
	}
}

func TestRefusalDoesNotWaitForReplicas(t *testing.T) {
	f := withReplicas(t, 1)
	f.on("EVALSHA", "-TRYAGAIN x\r\n", okReply)
	f.on("WAIT", silence, ":1\r\n")
	c := f.client(t)
	if _, err := c.Once(t.Context(), confirmed); !errors.Is(err, ErrMigrating) {
		t.Errorf("got %v", err)
	}
	if reply, err := c.Once(t.Context(), confirmed); err != nil || reply.Replicas != 1 {
		t.Errorf("the next call got %+v, %v", reply, err)
	}
}

func TestRoleServesWithoutInfoAndDeniedWaitIsFinal(t *testing.T) {
	f := newFake(t)
	f.on("ROLE", "*3\r\n"+bulk("master")+":5\r\n*1\r\n*3\r\n"+bulk("h")+bulk("1")+bulk("5"))
	f.on("WAIT", "-NOPERM no\r\n")
	_, err := f.client(t).Retry(t.Context(), confirmed)
	if !errors.Is(err, ErrUnknown) || !errors.Is(err, errNoWait) || f.count("EVALSHA") != 1 {
		t.Errorf("got %v after %d sends", err, f.count("EVALSHA"))
	}
}

func TestLostLinkCountsForAWhile(t *testing.T) {
	start := time.Now()
	for name, test := range map[string]struct {
		mode    mode
		after   time.Duration
		history string
		want    int
	}{
		"just lost":                  {modeSingle, time.Second, "a", 1},
		"long lost":                  {modeSingle, 11 * time.Second, "a", 0},
		"address moved to a new one": {modeSingle, time.Second, "b", 0},
		"while Sentinel decides":     {modeSentinel, 32 * time.Second, "b", 1},
		"after Sentinel's time":      {modeSentinel, 36 * time.Second, "a", 0},
	} {
		var h linkHistory
		h.record(start, test.mode, []string{"replica"}, "a")
		if got := h.record(start.Add(test.after), test.mode, nil, test.history); len(got) != test.want {
			t.Errorf("%s: got %q, want %d", name, got, test.want)
		}
	}
}
