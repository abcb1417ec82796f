package localredis

import (
	"context"
	"fmt"
	"time"
)

// Until calls check every few milliseconds until it returns nil. If ctx ends first, the error gives check's last
// complaint.
func Until(ctx context.Context, check func() error) error {
	var last error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // a check cut short by ctx says nothing new
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pause):
		}
	}
}
