package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
)

func TestSlot(t *testing.T) {
	for key, want := range map[string]int{"": 0, "123456789": 0x31C3, "foo": 12182, "a{foo}{b}": 12182, "{}foo": 9500} {
		if got := Slot(key); got != want {
			t.Errorf("Slot(%q) = %d, want %d", key, got, want)
		}
	}
	if Slot("a{{b}}") != Slot("{b") || Slot("{}{foo}") == Slot("foo") {
		t.Error("the tag is not what lies between the first { and the next }")
	}
}

func TestEveryKindOfClientIsServed(t *testing.T) {
	server := miniredis.RunT(t)
	server.RequireUserAuth("user", "secret")
	single := func() *redis.Client {
		return redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "user", Password: "secret"})
	}
	clustered := func(opt redis.ClusterOptions) *redis.ClusterClient {
		opt.CredentialsProvider = func() (string, string) { return "user", "secret" }
		return redis.NewClusterClient(&opt)
	}
	pipelined := func(rdb redis.UniversalClient) redis.UniversalClient {
		t.Cleanup(func() { _ = rdb.Close() })
		pipeliner, err := rdb.AutoPipeline()
		if err != nil {
			t.Fatal(err)
		}
		return pipeliner
	}
	for name, rdb := range map[string]redis.UniversalClient{
		"single":            single(),
		"embedded":          struct{ *redis.Client }{single()},
		"pipelined":         pipelined(single()),
		"cluster":           clustered(redis.ClusterOptions{Addrs: []string{server.Addr()}}),
		"pipelined cluster": pipelined(clustered(redis.ClusterOptions{Addrs: []string{server.Addr()}})),
		"callbacks": clustered(redis.ClusterOptions{
			ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
				return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: "127.0.0.1:0"}}}}, nil
			},
			NewClient: func(opt *redis.Options) *redis.Client {
				opt.Addr = server.Addr()
				return redis.NewClient(opt)
			},
		}),
	} {
		c := newClient(t, rdb)
		if _, err := c.Once(t.Context(), confirmed); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		topology, err := c.Topology(t.Context())
		if err != nil || len(topology.Primaries) != 1 || topology.NodeFor("k").Slots != slotCount {
			t.Errorf("%s: got %+v, %v", name, topology, err)
		}
		if err := c.CheckEviction(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnservableClientsAreRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil), ring} {
		if _, err := New(rdb); err == nil {
			t.Errorf("%T was accepted", rdb)
		}
	}
}

func TestConnectionsInheritSettings(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	server := miniredis.NewMiniRedis()
	if err := server.StartTLS(&tls.Config{Certificates: web.TLS.Certificates}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	server.RequireAuth("secret")
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	call := func(opt redis.Options) error {
		opt.Addr = server.Addr()
		_, err := newClient(t, redis.NewClient(&opt)).Retry(within(t, 5*time.Second), Call{Script: increment, Keys: []string{"n"}})
		return err
	}

	err := call(redis.Options{
		TLSConfig: &tls.Config{RootCAs: roots}, Password: "secret", DB: 3,
		OnConnect: func(ctx context.Context, cn *redis.Conn) error { return cn.Set(ctx, "n", 41, 0).Err() },
	})
	if got, _ := server.DB(3).Get("n"); err != nil || got != "42" {
		t.Errorf("got %q, %v", got, err)
	}
	for want, opt := range map[string]redis.Options{
		"WRONGPASS":   {TLSConfig: &tls.Config{RootCAs: roots}, Password: "wrong"},
		"NOAUTH":      {TLSConfig: &tls.Config{RootCAs: roots}},
		"certificate": {TLSConfig: &tls.Config{RootCAs: x509.NewCertPool()}},
	} {
		if err := call(opt); err == nil || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("want a final error about %s, got %v", want, err)
		}
	}
}

// rotation is a streaming credentials provider.
type rotation struct {
	mu        sync.Mutex
	password  string
	listeners []auth.CredentialsListener
}

func (r *rotation) Subscribe(listener auth.CredentialsListener) (auth.Credentials, auth.UnsubscribeFunc, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, listener)
	return auth.NewBasicCredentials("user", r.password), func() error { return nil }, nil
}

func (r *rotation) set(password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.password = password
	for _, listener := range r.listeners {
		listener.OnNext(auth.NewBasicCredentials("user", password))
	}
}

func TestRenewedCredentialsReplaceConnections(t *testing.T) {
	server := miniredis.RunT(t)
	provider := &rotation{}
	c := newClient(t, redis.NewClient(&redis.Options{Addr: server.Addr(), StreamingCredentialsProvider: provider}))
	for _, password := range []string{"first", "first", "second"} {
		server.RequireUserAuth("user", password)
		provider.set(password)
		if _, err := c.Once(t.Context(), plain); err != nil {
			t.Fatal(err)
		}
	}
	if n := server.TotalConnectionCount(); n != 2 {
		t.Errorf("made %d connections, want 2", n)
	}
}

func TestAnnouncedAddresses(t *testing.T) {
	for _, test := range []struct{ addr, origin, want string }{
		{"b:2", "a:1", "b:2"},
		{":2", "a:1", "a:2"},
		{"b:0", "a:1", "b:1"},
		{"127.0.0.1:2", "a:1", "a:2"},
		{"127.0.0.2:2", "localhost:1", "127.0.0.2:2"},
		{"fd00::2:2", "a:1", "[fd00::2]:2"},
	} {
		if got := announced(test.addr, test.origin); got != test.want {
			t.Errorf("%q from %q: got %q, want %q", test.addr, test.origin, got, test.want)
		}
	}
}

func TestEvictingServerIsRefused(t *testing.T) {
	for info, refused := range map[string]bool{
		"maxmemory:100\r\nmaxmemory_policy:allkeys-lru":  true,
		"maxmemory:0\r\nmaxmemory_policy:allkeys-lru":    false,
		"maxmemory:100\r\nmaxmemory_policy:volatile-lru": false,
	} {
		f := newFake(t)
		f.on("INFO", bulk("used_memory:1\r\n"+info))
		err := f.client(t).CheckEviction(t.Context())
		if refused != (err != nil) || refused && (!errors.Is(err, ErrEviction) || !strings.Contains(err.Error(), "noeviction")) {
			t.Errorf("%q: got %v", info, err)
		}
	}
}

func TestInspect(t *testing.T) {
	f := newFake(t)
	f.believe(1, f)
	f.on("CLUSTER NODES", bulk("id h:1@2 myself,master - 0 0 1 connected 0-16383 [7->-a] [9-<-b]\n"))
	f.on("INFO", bulk("redis_version:7.2.4\r\nvalkey_version:8.0.1"), "-NOPERM no\r\n", bulk("aof_enabled:1\r\naof_last_write_status:err"))
	reports, err := clusterOf(t, f).Inspect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	r := reports[0]
	if r.Server != "valkey" || r.Version != "8.0.1" || r.MemoryKnown || !r.AOF || r.PersistenceOK ||
		!slices.Equal(r.Migrating, []int{7}) || !slices.Equal(r.Importing, []int{9}) {
		t.Errorf("got %+v", r)
	}
}
