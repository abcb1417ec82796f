package harness

import (
	"context"
	"testing"
	"time"

	"github.com/fairshard/fairshard/internal/localredis"
)

// Patience is how long to wait for something that must happen, but whose speed is not under test.
const Patience = time.Minute

// Await polls check until it returns nil, for at most [Patience], and otherwise returns its last complaint.
func Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return localredis.Until(ctx, check)
}

// Eventually polls check until it returns nil, and ends the test with its last complaint if that takes longer
// than within.
func Eventually(t testing.TB, within time.Duration, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	if err := localredis.Until(ctx, check); err != nil {
		t.Fatalf("after %v: %v", within, err)
	}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
