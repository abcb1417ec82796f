package examples

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairshard/fairshard/integration/harness"
)

// endpoints plays the customers' servers. A path's first segment says how it behaves.
type endpoints struct {
	mu          sync.Mutex
	accepted    map[string][]string // event IDs by path
	throttledAt time.Time
	waited      time.Duration
	hanging     int
}

func (e *endpoints) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	e.mu.Lock()
	defer e.mu.Unlock()
	switch behaviour := strings.Split(r.URL.Path, "/")[1]; {
	case behaviour == "hang":
		e.hanging++
		e.mu.Unlock()
		<-r.Context().Done()
		e.mu.Lock()
	case behaviour == "gone":
		w.WriteHeader(http.StatusGone)
	case behaviour == "throttle" && e.throttledAt.IsZero():
		e.throttledAt = time.Now()
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	default:
		if behaviour == "throttle" && e.waited == 0 {
			e.waited = time.Since(e.throttledAt)
		}
		e.accepted[r.URL.Path] = append(e.accepted[r.URL.Path], r.Header.Get("Webhook-Id"))
	}
}

func serveEndpoints(t *testing.T) (e *endpoints, event func(customer, id, path string) string) {
	t.Helper()
	e = &endpoints{accepted: map[string][]string{}}
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	return e, func(customer, id, path string) string {
		return fmt.Sprintf(`{"customer":%q,"id":%q,"url":%q,"body":{}}`+"\n", customer, id, server.URL+path)
	}
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	binary, servers := build(t, "webhooks"), harness.New(t, harness.Options{})

	t.Run("in order, within plans, past endpoints that throttle or hang", func(t *testing.T) {
		e, event := serveEndpoints(t)
		var input strings.Builder
		for i := range 40 {
			input.WriteString(event("free", fmt.Sprint(i), fmt.Sprint("/hang/", i)))
		}
		for i := range 5 {
			input.WriteString(event("paying", fmt.Sprint(i), fmt.Sprint("/hang/", i)))
		}
		input.WriteString(event("acme", "unwanted", "/gone"))
		want := map[string][]string{}
		for i := range 60 {
			id, path := fmt.Sprint(i), []string{"/ok/a", "/ok/b", "/throttle"}[i%3]
			input.WriteString(strings.Repeat(event("acme", id, path), 2))
			want[path] = append(want[path], id)
		}
		p := start(t, binary, servers, input.String(), "-allow-private", "-pro", "acme,paying", "-timeout", "1h")
		for _, line := range []string{`"57" attempt 1: succeeded`, `"58" attempt 1: succeeded`, `"59" attempt 1: succeeded`,
			`"2" attempt 1: snoozed`, `"2" attempt 1: succeeded`, `"unwanted" attempt 1: dropped`} {
			p.await(t, `"acme" `+line)
		}

		e.mu.Lock()
		defer e.mu.Unlock()
		for path, ids := range want {
			if !slices.Equal(e.accepted[path], ids) {
				t.Errorf("%s got %q, want %q", path, e.accepted[path], ids)
			}
		}
		if e.waited < 2*time.Second || e.hanging != 2+5 {
			t.Errorf("it waited %v after a 429, and %d requests hang; want 2 s, and 2 on the free plan and 5 on pro", e.waited, e.hanging)
		}
	})

	t.Run("a hang is timed out and retried", func(t *testing.T) {
		harness.Must(t, servers.Flush(t.Context()))
		_, event := serveEndpoints(t)
		p := start(t, binary, servers, event("acme", "a", "/hang"), "-allow-private", "-timeout", "200ms")
		p.await(t, `"acme" "a" attempt 2: retried`)
		harness.Must(t, p.Stop())
	})

	t.Run("loopback is refused by default", func(t *testing.T) {
		harness.Must(t, servers.Flush(t.Context()))
		_, event := serveEndpoints(t)
		p := start(t, binary, servers, event("acme", "a", "/ok"))
		p.await(t, `"acme" "a" attempt 1: dead`)
		p.await(t, "not on the public internet")
	})
}
