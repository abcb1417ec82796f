package examples

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/internal/localredis"
)

func build(t *testing.T, example string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), example)
	command := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".")
	command.Dir = filepath.Join("..", "..", "examples", example)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

// program is a running example, and what it has printed.
type program struct {
	harness.Child
	mu     sync.Mutex
	output bytes.Buffer
}

func start(t *testing.T, binary string, servers *harness.Servers, input string, args ...string) *program {
	t.Helper()
	p := &program{}
	command := exec.CommandContext(t.Context(), binary, append([]string{"-redis", strings.Join(servers.Addrs(), ",")}, args...)...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), p, p
	child, err := localredis.StartChild(command)
	harness.Must(t, err)
	p.Child.Child = child
	t.Cleanup(func() { _ = p.Kill() })
	return p
}

func (p *program) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *program) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *program) await(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, harness.Patience, func() error {
		if output := p.printed(); !strings.Contains(output, text) {
			return fmt.Errorf("%q is not in:\n%s", text, output)
		}
		return nil
	})
}
