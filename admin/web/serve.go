package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// DefaultAddr is where [Handler.Listen] listens unless told otherwise.
const DefaultAddr = "127.0.0.1:8080"

const (
	shutdownGrace = 20 * time.Second
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
)

// ErrNeedsToken means that an address can be reached from other machines, and nothing guards the handler.
var ErrNeedsToken = errors.New("an address other than loopback needs a token")

// Listen opens a TCP address for [Handler.Serve]; "" means [DefaultAddr]. It refuses any but a loopback address with
// [ErrNeedsToken], unless a token or [Options.Authorize] is set.
func (h *Handler) Listen(addr string) (net.Listener, error) {
	addr = cmp.Or(addr, DefaultAddr)
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err == nil && !resolved.IP.IsLoopback() && h.credentials == nil && h.options.Authorize == nil {
		err = ErrNeedsToken
	}
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", addr, err)
	}
	return net.Listen("tcp", resolved.String())
}

// Serve answers requests, and runs [Handler.Watch], until ctx ends. It then gives those in flight 20 s to finish,
// closes the listener and returns nil.
func (h *Handler) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(h.options.Logger.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { h.Watch(ctx) })
	background.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve on %v: %w", listener.Addr(), err)
	}
	return nil
}
