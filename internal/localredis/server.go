package localredis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// patience bounds each wait for a server, generously: the machine may be busy.
const patience = time.Minute

var errExited = errors.New("the server exited")

// ServerOptions describes one server. The zero value is a plain one that saves nothing.
type ServerOptions struct {
	// Config holds lines for redis.conf, which override this package's.
	Config []string
	// Sentinel runs the server as a Sentinel.
	Sentinel bool
	// TLS, if set, is how to connect: the server then speaks only TLS, and Config must name its certificates.
	TLS *tls.Config
	// Dir is where the server's directory is made. The default is the system's temporary directory.
	Dir string
	// Launch starts the program. The default is [Installed].
	Launch Launcher
}

// Server is one server, which may be up or down.
type Server struct {
	// Addr is the host and port for clients. The cluster bus is on the next port.
	Addr string
	// Port is Addr's port.
	Port int
	// Client talks to this server alone, never retries, and is closed with it.
	Client *redis.Client

	opts    ServerOptions
	dir     string
	guard   io.Closer
	release func()

	mu      sync.Mutex
	process Process
}

// StartServer starts a server and waits until it answers.
func StartServer(ctx context.Context, opts ServerOptions) (s *Server, err error) {
	if opts.Launch == nil {
		opts.Launch = Installed()
	}
	// An unrelated program may take a port between our probe and the server's start.
	for range 3 {
		if s, err = newServer(opts); err != nil {
			return nil, err
		}
		if err = s.Start(ctx); err == nil {
			return s, nil
		}
		err = errors.Join(err, s.Close())
		if !errors.Is(err, errExited) {
			break
		}
	}
	return nil, err
}

func newServer(opts ServerOptions) (*Server, error) {
	port, guard, err := reservePorts()
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: loopback(port), Port: port, opts: opts, guard: guard, release: func() {}}
	s.Client = redis.NewClient(&redis.Options{
		Addr: s.Addr, TLSConfig: opts.TLS, MaxRetries: -1, DialerRetries: 1,
		ReadTimeout: patience, ContextTimeoutEnabled: true,
	})
	if err := s.writeConfig(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) writeConfig() (err error) {
	if s.dir, err = os.MkdirTemp(s.opts.Dir, "fairshard-redis-"); err != nil {
		return err
	}
	release, err := IfOrphaned("rm", "-rf", s.dir)
	if err != nil {
		return err
	}
	s.release = release

	lines := []string{"bind " + host, fmt.Sprintf("dir %q", s.dir), fmt.Sprintf("logfile %q", s.logPath())}
	if s.opts.TLS == nil {
		lines = append(lines, fmt.Sprint("port ", s.Port))
	} else {
		lines = append(lines, "port 0", fmt.Sprint("tls-port ", s.Port), "tls-cluster yes", "tls-replication yes")
	}
	if !s.opts.Sentinel {
		// A replica is announced only once its offset has moved, which the primary's ping sees to.
		lines = append(lines, `save ""`, fmt.Sprint("cluster-port ", s.Port+1),
			"repl-diskless-sync-delay 0", "repl-ping-replica-period 1")
	}
	return os.WriteFile(s.configPath(), []byte(strings.Join(append(lines, s.opts.Config...), "\n")+"\n"), 0o600)
}

func (s *Server) configPath() string { return filepath.Join(s.dir, "redis.conf") }
func (s *Server) logPath() string    { return filepath.Join(s.dir, "redis.log") }

// Start starts a killed server again, with its ports and files, and waits until it has loaded its data.
func (s *Server) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	args := []string{s.configPath()}
	if s.opts.Sentinel {
		args = append(args, "--sentinel")
	}
	process, err := s.opts.Launch(ctx, args)
	if err != nil {
		return fmt.Errorf("start a server: %w", err)
	}
	s.mu.Lock()
	s.process = process
	s.mu.Unlock()

	ctx, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	go func() {
		select {
		case <-process.Done():
			exited(errExited)
		case <-ctx.Done():
		}
	}()
	if err := Until(ctx, func() error { return s.answers(ctx) }); err != nil {
		return fmt.Errorf("start a server on %s: %w\n%s", s.Addr, err, s.Log())
	}
	return nil
}

func (s *Server) answers(ctx context.Context) error {
	// go-redis logs refused connections, and backs off after a few, so knock first.
	if err := knock(ctx, s.Addr); err != nil {
		return err
	}
	info, err := s.Client.Info(ctx, "server").Result()
	if err != nil {
		return err
	}
	if !strings.Contains(info, filepath.Base(s.dir)) {
		return errors.New("another server has the port")
	}
	return s.Client.Ping(ctx).Err()
}

// Process returns the program as last started.
func (s *Server) Process() Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// Log returns the end of the server's log.
func (s *Server) Log() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return "no log; the server may have refused its configuration"
	}
	return string(log[max(0, len(log)-4096):])
}

// Close kills the server and removes its files.
func (s *Server) Close() error {
	err := s.Client.Close()
	if process := s.Process(); process != nil {
		err = errors.Join(err, process.Kill())
	}
	s.release()
	return errors.Join(err, os.RemoveAll(s.dir), s.guard.Close())
}
