package admin

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

func TestErrorPatternsKeepTheKindOfFailureAndDropTheInstance(t *testing.T) {
	for text, want := range map[string]string{
		"user 8231 not found":                                "user # not found",
		"order 550e8400-e29b-41d4-a716-abcdefabcdef is gone": "order # is gone",
		`Post "https://a.example/\"x": timeout after 1.5s.`:  `Post "#": timeout after #.`,
		"no mailbox for ann.lee@example.com":                 "no mailbox for #",
		"HTTP 503 from cus_9fK2, status code: 429":           "HTTP 503 from #, status code: 429",
		"panic: nil map\ngoroutine 7 [running]:":             "panic: nil map",
		"5\" disk \xff":                                      "#\" disk \uFFFD",
		" ":                                                  "(no error)",
	} {
		if got := errorPattern(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestBestIsTheStartOfASort(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		all, n := make([]candidate, random.IntN(100)), 1+random.IntN(20)
		for i := range all {
			all[i] = candidate{name: strconv.Itoa(i), value: float64(random.IntN(8)), backlog: float64(random.IntN(3))}
		}
		want := slices.SortedFunc(slices.Values(all), candidate.compare)[:min(n, len(all))]
		if got := best(all, n); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestSecondsPrintShortly(t *testing.T) {
	for s, want := range map[Seconds]string{0: "0s", 0.0123456: "12.3ms", 1.234: "1.23s", 63.4: "1m3s"} {
		if got := s.String(); got != want {
			t.Errorf("%g is %q, want %q", s, got, want)
		}
	}
}

// patient is a healthy deployment, as two samples have it.
type patient struct {
	oldNode, node cluster.NodeReport
	before, now   Overview
}

func healthy() *patient {
	node := cluster.NodeReport{
		Node:        cluster.Node{Addr: "a", Replicas: []string{"r"}, Slots: allSlots},
		MemoryKnown: true, MaxMemory: 100, UsedMemory: 50, EvictionPolicy: "noeviction",
		PersistenceKnown: true, AOF: true, PersistenceOK: true, MigrationsKnown: true,
	}
	overview := func() Overview {
		return Overview{
			Queue: "email", Shards: []ShardLoad{{Shard: 0}, {Shard: 1}, {Shard: 2}, {Shard: 3}}, Consumers: []Consumer{{}}, Workers: 4,
			Nodes: []NodeLoad{{Shards: []int{0, 1}}, {Shards: []int{2, 3}}}, Load: Load{Runnable: 5, OldestRunnable: seconds(time.Second)},
		}
	}
	return &patient{node, node, overview(), overview()}
}

func TestDoctorFindsEachFaultAlone(t *testing.T) {
	both := func(p *patient, before, now shard.Gauge) {
		p.before.Shards[1].gauge, p.now.Shards[1].gauge = before, now
	}
	for name, c := range map[string]struct {
		harm func(*patient)
		want string
	}{
		"nothing":           {func(*patient) {}, ""},
		"eviction":          {func(p *patient) { p.node.EvictionPolicy = "allkeys-lru" }, "eviction problem"},
		"volatile eviction": {func(p *patient) { p.node.EvictionPolicy = "volatile-lru" }, "eviction warning"},
		"no INFO":           {func(p *patient) { p.node.MemoryKnown = false }, "eviction warning"},
		"nearly full":       {func(p *patient) { p.node.UsedMemory = 90 }, "memory warning"},
		"full":              {func(p *patient) { p.node.UsedMemory = 101 }, "memory problem"},
		"no AOF":            {func(p *patient) { p.node.AOF = false }, "persistence warning"},
		"bad disk":          {func(p *patient) { p.node.PersistenceOK = false }, "persistence problem"},
		"no replica":        {func(p *patient) { p.node.Replicas = nil }, "replicas warning"},
		"node away":         {func(p *patient) { p.node.Err = cluster.ErrUnavailable }, "reachable problem"},
		"shard away":        {func(p *patient) { p.now.Missing = []int{1} }, "reachable problem"},
		"unserved slot":     {func(p *patient) { p.node.Slots-- }, "slots problem"},
		"moving slots":      {func(p *patient) { p.oldNode.Migrating, p.node.Migrating = []int{1}, []int{2} }, ""},
		"stuck slot":        {func(p *patient) { p.oldNode.Importing, p.node.Importing = []int{1}, []int{1} }, "slots problem"},
		"one node has all":  {func(p *patient) { p.now.Nodes = []NodeLoad{{Shards: []int{0, 1, 2, 3}}, {}} }, "balance warning"},
		"deep shard":        {func(p *patient) { p.now.Shards[2].Waiting = heavyBacklog }, "balance warning"},
		"busy shard":        {func(p *patient) { p.now.Shards[2].Enqueued = heavyTraffic }, "balance warning"},
		"no consumer":       {func(p *patient) { p.before.Consumers, p.now.Consumers = nil, nil }, "consumers problem"},
		"strays":            {func(p *patient) { both(p, shard.Gauge{Processing: 99}, shard.Gauge{Processing: 99}) }, "processing problem"},
		"abandoned":         {func(p *patient) { both(p, shard.Gauge{Abandoned: 1}, shard.Gauge{Abandoned: 1}) }, "processing problem"},
		"growing":           {func(p *patient) { both(p, shard.Gauge{Leases: 500}, shard.Gauge{Leases: 600}) }, "processing warning"},
	} {
		p, e := healthy(), &examination{made: map[string]bool{}}
		c.harm(p)
		e.checkServers([]cluster.NodeReport{p.oldNode}, []cluster.NodeReport{p.node})
		e.checkQueue(&p.before, &p.now)
		got := ""
		for _, f := range e.report() {
			if f.Severity != OK {
				got += f.Check + " " + string(f.Severity)
			}
			if (f.Remedy == "") != (f.Severity == OK) {
				t.Errorf("%s: %+v", name, f)
			}
		}
		if got != c.want {
			t.Errorf("%s: found %s, want %s", name, cmp.Or(got, "nothing"), cmp.Or(c.want, "nothing"))
		}
	}
}
