package harness

import (
	"net"
	"sync"
	"sync/atomic"
)

// relay listens on loopback, pairs each connection with one to a server, and has a function carry bytes between.
type relay struct {
	listener net.Listener
	open     atomic.Int64
	running  sync.WaitGroup

	mu     sync.Mutex
	conns  map[net.Conn]bool
	closed bool
}

func newRelay(target string, carry func(client, server net.Conn)) (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener, conns: map[net.Conn]bool{}}
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client, target, carry) })
		}
	})
	return r, nil
}

func (r *relay) serve(client net.Conn, target string, carry func(client, server net.Conn)) {
	r.open.Add(1)
	defer r.open.Add(-1)
	defer r.track(client)()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer r.track(server)()
	carry(client, server)
}

// track has conn closed with the relay, or by the returned function.
func (r *relay) track(conn net.Conn) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns[conn] = true
	if r.closed {
		conn.Close()
	}
	return func() {
		conn.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, conn)
	}
}

// cut closes the open connections.
func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.conns {
		conn.Close()
	}
}

func (r *relay) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.listener.Close()
	r.cut()
	r.running.Wait()
}

// both runs the two directions of a connection. When either ends, it closes the connection and waits for the other.
func both(client, server net.Conn, directions ...func()) {
	var running sync.WaitGroup
	for _, direction := range directions {
		running.Go(func() {
			direction()
			client.Close()
			server.Close()
		})
	}
	running.Wait()
}
