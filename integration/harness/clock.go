package harness

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed testdata/skew.c
var skewSource string

// skewClock returns the environment in which a server's clock is off by skew. A Go program reads the clock
// without the C library, so of the two it is the server's that can be moved.
func skewClock(ctx context.Context, dir string, skew time.Duration) ([]string, error) {
	if skew == 0 {
		return nil, nil
	}
	library := filepath.Join(dir, "skew.so")
	cc := exec.CommandContext(ctx, "cc", "-shared", "-fPIC", fmt.Sprintf("-DSKEW=%d", skew/time.Second), "-o", library, "-xc", "-")
	cc.Stdin = strings.NewReader(skewSource)
	if out, err := cc.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the skewed clock: %w\n%s", err, out)
	}
	return []string{"LD_PRELOAD=" + library}, nil
}
