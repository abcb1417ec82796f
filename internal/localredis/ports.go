package localredis

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come in blocks of three: a guard, the client port and the cluster bus port. The range lies below those
// that systems give to outgoing connections.
const (
	firstPort  = 12000
	portBlocks = 6000
	blockSize  = 3
)

// reservePorts finds a free client port whose successor is free too. Listening on the block's guard port keeps
// every other user of this package off the block, even while its server is down.
func reservePorts() (port int, guard io.Closer, err error) {
	for range 200 {
		base := firstPort + blockSize*rand.IntN(portBlocks)
		guard, err = net.Listen("tcp", loopback(base))
		if err != nil {
			continue
		}
		if err = errors.Join(probe(base+1), probe(base+2)); err == nil {
			return base + 1, guard, nil
		}
		guard.Close()
	}
	return 0, nil, errors.Join(errors.New("no free loopback port"), err)
}

func probe(port int) error {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

const host = "127.0.0.1"

func loopback(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func knock(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
