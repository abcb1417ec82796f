package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// conn is one connection to a node. It has no deadlines: whoever gives up on
// it ends its context, which closes the socket.
type conn struct {
	socket net.Conn
	ctx    context.Context
	abort  context.CancelCauseFunc
	cancel func() // aborts for the caller's context; made once to spare each call a closure

	quiet atomic.Int64 // ticks since a byte last moved

	// With streaming credentials, those that the connection used and the latest.
	credentials string
	renewed     atomic.Pointer[string]

	// Guarded by node.mu.
	age     ticks
	expired bool
	use     usage
}

func newConn(parent context.Context) *conn {
	cn := &conn{}
	cn.ctx, cn.abort = context.WithCancelCause(parent)
	cn.cancel = func() { cn.abort(context.Canceled) }
	return cn
}

// Read reads from the socket and notes the progress.
func (cn *conn) Read(p []byte) (int, error) {
	n, err := cn.socket.Read(p)
	cn.quiet.Store(0)
	return n, err
}

// Write writes to the socket and notes the progress.
func (cn *conn) Write(p []byte) (int, error) {
	n, err := cn.socket.Write(p)
	cn.quiet.Store(0)
	return n, err
}

// OnNext retires the connection when its credentials are replaced.
func (cn *conn) OnNext(credentials auth.Credentials) {
	cn.renewed.Store(new(credentials.RawCredentials()))
}

// OnError does nothing: the credentials in use serve until the server refuses them.
func (cn *conn) OnError(error) {}

func (cn *conn) reusable() bool {
	renewed := cn.renewed.Load()
	return !cn.expired && cn.ctx.Err() == nil && (renewed == nil || *renewed == cn.credentials)
}

// closeSocket skips TLS's closing alert, which can block on a frozen peer.
func closeSocket(socket net.Conn) {
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
}

// connect dials cn, reports the outcome on ready, and closes cn when its context ends.
func (n *node) connect(cn *conn, ready chan<- error) {
	opt := n.options()
	socket, err := opt.Dialer(cn.ctx, opt.Network, opt.Addr)
	if err != nil {
		ready <- err
		return
	}
	cn.socket = socket
	defer closeSocket(socket)
	defer context.AfterFunc(cn.ctx, func() { closeSocket(socket) })()
	if n.client.mode == modeSentinel && remoteAddr(socket) != n.addr {
		ready <- errDeposed
		return
	}

	login := loginOptions(opt)
	if provider := opt.StreamingCredentialsProvider; provider != nil {
		credentials, unsubscribe, err := provider.Subscribe(cn)
		if err != nil {
			ready <- fmt.Errorf("get credentials: %w", err)
			return
		}
		defer func() { _ = unsubscribe() }()
		cn.credentials = credentials.RawCredentials()
		login.CredentialsProviderContext, login.CredentialsProvider = nil, credentials.BasicAuth
	}
	ready <- handshake(cn.ctx, socket, login)
	<-cn.ctx.Done()
}

func remoteAddr(socket net.Conn) string { return fmt.Sprint(socket.RemoteAddr()) }

// loginOptions returns the options of a go-redis client that lasts for one handshake.
func loginOptions(opt *redis.Options) *redis.Options {
	return &redis.Options{
		Addr:                       opt.Addr,
		ClientName:                 opt.ClientName,
		OnConnect:                  opt.OnConnect,
		Username:                   opt.Username,
		Password:                   opt.Password,
		AuthEmptyPassword:          opt.AuthEmptyPassword,
		CredentialsProvider:        opt.CredentialsProvider,
		CredentialsProviderContext: opt.CredentialsProviderContext,
		DB:                         opt.DB,
		Protocol:                   2,
		MaxRetries:                 -1,
		ReadTimeout:                -2,
		WriteTimeout:               -2,
		ReadBufferSize:             1 << 10,
		WriteBufferSize:            1 << 10,
		PoolSize:                   1,
		PipelinePoolSize:           -1,
		DisableIdentity:            true,
		MaintNotificationsConfig:   &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// lentSocket is a socket that its borrower cannot close.
type lentSocket struct{ net.Conn }

func (lentSocket) Close() error { return nil }

var errHandshakeDone = errors.New("handshake done")

// handshake has go-redis log in on socket. A command makes it connect, and
// OnConnect, its last step, stops that command from being sent.
func handshake(ctx context.Context, socket net.Conn, opt *redis.Options) error {
	done, onConnect := false, opt.OnConnect
	opt.Dialer = func(context.Context, string, string) (net.Conn, error) { return lentSocket{socket}, nil }
	opt.OnConnect = func(ctx context.Context, cn *redis.Conn) error {
		if onConnect != nil {
			if err := onConnect(ctx, cn); err != nil {
				return err
			}
		}
		done = true
		return errHandshakeDone
	}
	client := redis.NewClient(opt)
	err := client.Ping(ctx).Err()
	_ = client.Close()
	if done {
		return socket.SetDeadline(time.Time{})
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return replyError(reply.Error())
	}
	return err
}
