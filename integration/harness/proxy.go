package harness

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Verdict is what a [Proxy] does with a reply.
type Verdict int

// The verdicts. The server has run the command in every case.
const (
	Pass    Verdict = iota // deliver the reply
	Cut                    // close the connection instead
	Swallow                // deliver nothing more on this connection, and leave it open
)

// Exchange is a command and its reply.
type Exchange struct {
	// Command is the command's name as it was sent, then its arguments.
	Command []string
	// Reply is the reply as it is on the wire.
	Reply []byte
}

// Proxy is a TCP proxy in this process. Give its Dial to go-redis as the Dialer option, and it stands between
// that client and every server. Set its fields before first use. It does not speak TLS.
type Proxy struct {
	// RoundTrip is added to every round trip, to within about 0.1 ms on an idle Linux machine.
	RoundTrip time.Duration
	// Judge, if set, decides each reply's fate, and may block to hold it back. Connections call it concurrently.
	Judge func(Exchange) Verdict

	mu     sync.Mutex
	relays map[string]*relay
	closed bool
}

// Dial connects to addr through the proxy.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	r, err := p.relayTo(addr)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, r.listener.Addr().String())
}

func (p *Proxy) relayTo(addr string) (*relay, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, net.ErrClosed
	}
	if p.relays[addr] == nil {
		r, err := newRelay(addr, p.carry)
		if err != nil {
			return nil, err
		}
		if p.relays == nil {
			p.relays = map[string]*relay{}
		}
		p.relays[addr] = r
	}
	return p.relays[addr], nil
}

// Connections returns how many connections are open through the proxy.
func (p *Proxy) Connections() (open int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.relays {
		open += int(r.open.Load())
	}
	return open
}

// Close closes every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	relays := p.relays
	p.mu.Unlock()
	for _, r := range relays {
		r.close()
	}
}

func (p *Proxy) carry(client, server net.Conn) {
	var toClient io.Writer = client
	if p.RoundTrip > 0 {
		line, err := newDelayLine(client, p.RoundTrip)
		if err != nil {
			return
		}
		defer line.close()
		toClient = line
	}
	if p.Judge == nil {
		both(client, server,
			func() { _, _ = io.Copy(server, client) },
			func() { _, _ = io.Copy(toClient, server) })
		return
	}
	var sent commandQueue
	both(client, server,
		func() { forwardCommands(client, server, &sent) },
		func() { p.forwardReplies(server, toClient, &sent) })
}

func forwardCommands(client io.Reader, server io.Writer, sent *commandQueue) {
	in := bufio.NewReader(client)
	for {
		var command value
		if command.read(in) != nil {
			return
		}
		sent.push(command.strings)
		if _, err := server.Write(command.raw); err != nil {
			return
		}
	}
}

func (p *Proxy) forwardReplies(server io.Reader, client io.Writer, sent *commandQueue) {
	in := bufio.NewReader(server)
	for {
		var reply value
		if reply.read(in) != nil {
			return
		}
		verdict := Pass
		if !bytes.HasPrefix(reply.raw, []byte(">")) { // a push answers no command
			verdict = p.Judge(Exchange{Command: sent.pop(), Reply: reply.raw})
		}
		switch verdict {
		case Cut:
			return
		case Swallow:
			_, _ = io.Copy(io.Discard, in)
			return
		case Pass:
			if _, err := client.Write(reply.raw); err != nil {
				return
			}
		}
	}
}

// commandQueue holds the commands that await replies on one connection.
type commandQueue struct {
	mu       sync.Mutex
	commands [][]string
}

func (q *commandQueue) push(command []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.commands = append(q.commands, command)
}

func (q *commandQueue) pop() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.commands) == 0 {
		return []string{""}
	}
	command := q.commands[0]
	q.commands = q.commands[1:]
	return command
}
