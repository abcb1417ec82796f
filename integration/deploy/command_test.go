//go:build deploy

package deploy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

const root = "../.."

// patience is for anything that must happen. Speed is not under test here.
const patience = 3 * time.Minute

func itoa(n int32) string { return strconv.Itoa(int(n)) }

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Must(t, err)
	return content
}

// shell runs programs in a directory, with additions to the environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.WaitDelay = s.dir, 10*time.Second
	// The caller's own settings must not point a test at the caller's Redis or stack.
	for _, setting := range os.Environ() {
		if !strings.HasPrefix(setting, "FAIRSHARD_") && !strings.HasPrefix(setting, "COMPOSE_") {
			cmd.Env = append(cmd.Env, setting)
		}
	}
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// try returns a program's standard output. It works in a test's cleanup too.
func (s shell) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := s.command(ctx, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (s shell) run(args ...string) string {
	s.t.Helper()
	out, err := s.try(args...)
	harness.Must(s.t, err)
	return out
}

// await polls slowly, since each check may start programs.
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > patience {
			t.Fatalf("waited %v for %s: %v", patience, what, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
	t.Logf("%s: %.0f s", what, time.Since(start).Seconds())
}

// call returns the body of a reply whose status is 2xx.
func call(method, url, token, body string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, reply)
	}
	return string(reply), err
}
