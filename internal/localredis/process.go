package localredis

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
)

// ErrNoServer means that no server program is installed.
var ErrNoServer = errors.New("neither redis-server nor valkey-server is on PATH; install one")

// Find returns the path of redis-server or, failing that, valkey-server.
func Find() (string, error) {
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrNoServer
}

// Process is a running program, here or in a container.
type Process interface {
	// Signal sends the program a signal.
	Signal(os.Signal) error
	// Kill ends the program at once and waits until it is gone. It is safe to repeat.
	Kill() error
	// Done is closed when the program has ended.
	Done() <-chan struct{}
}

// Launcher starts a server program with the given arguments.
type Launcher func(ctx context.Context, args []string) (Process, error)

// Installed launches the server that [Find] returns, with env ("NAME=value") added to its environment.
func Installed(env ...string) Launcher {
	return func(_ context.Context, args []string) (Process, error) {
		path, err := Find()
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(path, args...)
		cmd.Env = append(os.Environ(), env...)
		return StartChild(cmd)
	}
}

// Child is a local [Process]. On Unix it dies with this process, and does not hear the terminal's Ctrl-C.
type Child struct {
	process *os.Process
	done    chan struct{}
	err     error
}

// StartChild starts cmd.
func StartChild(cmd *exec.Cmd) (*Child, error) {
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release, err := IfOrphaned("kill", "-9", strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	c := &Child{process: cmd.Process, done: make(chan struct{})}
	go func() {
		c.err = cmd.Wait()
		release()
		close(c.done)
	}()
	return c, nil
}

// Signal implements [Process].
func (c *Child) Signal(sig os.Signal) error { return c.process.Signal(sig) }

// Done implements [Process].
func (c *Child) Done() <-chan struct{} { return c.done }

// Kill implements [Process].
func (c *Child) Kill() error {
	if err := c.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-c.done
	return nil
}

// Wait blocks until the child has ended, and returns what [exec.Cmd.Wait] did.
func (c *Child) Wait() error {
	<-c.done
	return c.err
}
