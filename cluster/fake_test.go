package cluster

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Replies of a fake that are not sent.
const (
	hangUp  = "hang up"
	silence = "silence"
)

const okReply = "*1\r\n$2\r\nok\r\n"

// fake is a server whose replies a test dictates, by command name.
type fake struct {
	addr string

	mu      sync.Mutex
	replies map[string][]string // the last of each is repeated
	seen    map[string]int
	last    map[string][]string
	frozen  bool
	conns   map[net.Conn]bool
}

func newFake(t *testing.T) *fake {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fake{
		addr:    listener.Addr().String(),
		replies: map[string][]string{"EVALSHA": {okReply}},
		seen:    map[string]int{},
		last:    map[string][]string{},
		conns:   map[net.Conn]bool{},
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(socket)
		}
	}()
	return f
}

func (f *fake) serve(socket net.Conn) {
	f.locked(func() { f.conns[socket] = true })
	defer f.locked(func() { delete(f.conns, socket) })
	defer socket.Close()
	w := &wire{r: bufio.NewReader(socket)}
	for {
		args, err := w.readFlat()
		if err != nil {
			return
		}
		switch reply := f.answer(args); reply {
		case hangUp:
			return
		case silence:
		default:
			_, _ = socket.Write([]byte(reply))
		}
	}
}

func (f *fake) answer(args []string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := strings.ToUpper(args[0])
	if name == "CLUSTER" {
		name += " " + args[1]
	}
	f.seen[name]++
	f.last[name] = args
	replies := f.replies[name]
	switch {
	case f.frozen:
		return silence
	case len(replies) == 0:
		return "-ERR unknown command\r\n"
	case len(replies) > 1:
		f.replies[name] = replies[1:]
	}
	return replies[0]
}

func (f *fake) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) on(command string, replies ...string) {
	f.locked(func() { f.replies[command] = replies })
}

func (f *fake) freeze() { f.locked(func() { f.frozen = true }) }

func (f *fake) count(command string) (n int) {
	f.locked(func() { n = f.seen[command] })
	return n
}

func (f *fake) lastArgs(command string) (args []string) {
	f.locked(func() { args = f.last[command] })
	return args
}

func (f *fake) openConns() (n int) {
	f.locked(func() { n = len(f.conns) })
	return n
}

func (f *fake) client(t *testing.T) *Client {
	return newClient(t, redis.NewClient(&redis.Options{Addr: f.addr}))
}

func clusterOf(t *testing.T, seeds ...*fake) *Client {
	opt := &redis.ClusterOptions{}
	for _, f := range seeds {
		opt.Addrs = append(opt.Addrs, f.addr)
	}
	return newClient(t, redis.NewClusterClient(opt))
}

// replica is a replica in a fake's view of the cluster.
type replica struct {
	*fake
	flags  string
	hidden bool // from CLUSTER SLOTS
}

// believe makes f say that primary serves every slot. Addresses serve as node IDs.
func (f *fake) believe(epoch int, primary *fake, replicas ...replica) {
	entry := func(n *fake) string {
		host, port, _ := net.SplitHostPort(n.addr)
		return "*3\r\n" + bulk(host) + ":" + port + "\r\n" + bulk(n.addr)
	}
	listed := []string{entry(primary)}
	nodes := fmt.Sprintf("%s %[1]s@1 master - 0 0 %d connected 0-16383\n", primary.addr, epoch)
	for _, r := range replicas {
		if !r.hidden {
			listed = append(listed, entry(r.fake))
		}
		nodes += fmt.Sprintf("%s %[1]s@1 %s %s 0 0 %d connected\n", r.addr, r.flags, primary.addr, epoch)
	}
	f.locked(func() {
		f.replies["CLUSTER SLOTS"] = []string{fmt.Sprintf("*1\r\n*%d\r\n:0\r\n:16383\r\n%s", 2+len(listed), strings.Join(listed, ""))}
		f.replies["CLUSTER NODES"] = []string{bulk(nodes)}
	})
}

func bulk(s string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(s), s) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(8 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
