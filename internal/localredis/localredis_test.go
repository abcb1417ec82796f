package localredis

import (
	"errors"
	"testing"
)

// Tests that need a server are in integration/harness.

func TestReservedPortsAreNotGivenOutTwice(t *testing.T) {
	seen := map[int]bool{}
	for range 200 { // enough that random choice alone would collide
		port, guard, err := reservePorts()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { guard.Close() })
		if seen[port] {
			t.Fatalf("port %d was given out twice", port)
		}
		seen[port] = true
	}
}

func TestMissingServerIsNamed(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	if _, err := StartCluster(t.Context(), Options{}); !errors.Is(err, ErrNoServer) {
		t.Errorf("got %v, want ErrNoServer", err)
	}
}
