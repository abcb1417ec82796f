package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/fairshard/fairshard/internal/localredis"
)

const configVariable = "FAIRSHARD_TEST_ROLE_"

// Role is work that this same program can do in a child process, given a configuration that survives JSON.
type Role[Config any] struct {
	// Name tells the program's roles apart. It is letters only.
	Name string
	// Run does the work. Its context ends at [Child.Stop].
	Run func(context.Context, Config) error
}

// Serve plays the role and exits, if this process was started for that. Call it first in TestMain or main.
func (r Role[Config]) Serve() {
	encoded, ok := os.LookupEnv(configVariable + r.Name)
	if !ok {
		return
	}
	if err := r.play(encoded); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", r.Name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (r Role[Config]) play(encoded string) error {
	var config Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return r.Run(ctx, config)
}

// Start starts a child in this role. Each line that it prints goes to onLine, in order and from one goroutine, and
// all have gone there by the time it is seen to end. Its standard error is this process's.
func (r Role[Config]) Start(config Config, onLine func(string)) (*Child, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), configVariable+r.Name+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	var pending []byte
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		pending = append(pending, p...)
		for {
			line, rest, whole := bytes.Cut(pending, []byte("\n"))
			if !whole {
				return len(p), nil
			}
			onLine(string(line))
			pending = rest
		}
	})
	child, err := localredis.StartChild(cmd)
	if err != nil {
		return nil, err
	}
	return &Child{child}, nil
}

// Child is a process that plays a [Role]. Kill sends it SIGKILL, and it dies with this process.
type Child struct{ *localredis.Child }

// Freeze stops the child with SIGSTOP.
func (c *Child) Freeze() error { return c.Signal(syscall.SIGSTOP) }

// Thaw undoes [Child.Freeze].
func (c *Child) Thaw() error { return c.Signal(syscall.SIGCONT) }

// Stop sends SIGTERM and waits for the child, which must exit cleanly.
func (c *Child) Stop() error {
	if err := c.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return c.Wait()
}
