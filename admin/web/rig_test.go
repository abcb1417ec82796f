package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/consumer"
)

const (
	api          = "/api/v1/queues/email"
	fullToken    = "full-0123456789abcdef"
	readToken    = "read-0123456789abcdef"
	enqueueToken = "enqueue-0123456789abcdef"
)

var withTokens = web.Options{Token: fullToken, ReadToken: readToken, EnqueueToken: enqueueToken}

// rig is a handler over the queue "email".
type rig struct {
	t       *testing.T
	redis   *miniredis.Miniredis
	admin   *admin.Admin
	queue   *admin.Queue
	handler *web.Handler
}

func newRig(t *testing.T, options web.Options) *rig {
	t.Helper()
	return newRigOn(t, options, admin.Options{}, nil)
}

func newRigOn(t *testing.T, options web.Options, adminOptions admin.Options, dial dialer) *rig {
	t.Helper()
	r := &rig{t: t, redis: miniredis.RunT(t)}
	rdb := redis.NewClient(&redis.Options{Addr: r.redis.Addr(), Dialer: dial})
	t.Cleanup(func() { rdb.Close() })
	var err error
	r.admin, err = admin.New(rdb, adminOptions)
	r.must(err)
	t.Cleanup(func() { r.admin.Close() })
	r.queue, err = r.admin.Create(t.Context(), "email", 2)
	r.must(err)
	options.Logger = slog.New(slog.DiscardHandler)
	r.handler, err = web.New(r.admin, options)
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) enqueue(jobs ...fairshard.Job) []fairshard.Receipt {
	r.t.Helper()
	receipts, err := r.queue.EnqueueBatch(r.t.Context(), jobs)
	r.must(err)
	return receipts
}

// bury makes dead letters of jobs, in a queue that has none waiting.
func (r *rig) bury(cause string, jobs ...fairshard.Job) []fairshard.Receipt {
	r.t.Helper()
	for i := range jobs {
		jobs[i].MaxAttempts = 1
	}
	receipts := r.enqueue(jobs...)
	group, err := consumer.New(r.queue.Queue, func(context.Context, *consumer.Job) error { return errors.New(cause) },
		consumer.Options{Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	r.must(group.RunUntilIdle(ctx))
	return receipts
}

func (r *rig) wantStats(want fairshard.Stats) {
	r.t.Helper()
	got, err := r.queue.Stats(r.t.Context())
	if r.must(err); got != want {
		r.t.Fatalf("the queue has %+v, want %+v", got, want)
	}
}

// A tweak changes a request before it is sent.
type tweak func(*http.Request)

func header(name, value string) tweak { return func(r *http.Request) { r.Header.Set(name, value) } }
func bearer(token string) tweak       { return header("Authorization", "Bearer "+token) }
func host(name string) tweak          { return func(r *http.Request) { r.Host = name } }
func peer(addr string) tweak          { return func(r *http.Request) { r.RemoteAddr = addr } }

// chunked leaves the body's length undeclared.
func chunked(r *http.Request) { r.ContentLength = -1 }

type reply struct {
	t *testing.T
	*httptest.ResponseRecorder
}

// want hands the handler a request such as "GET /" from loopback, and checks the status.
func (r *rig) want(status int, request, body string, tweaks ...tweak) reply {
	r.t.Helper()
	got := r.send(request, strings.NewReader(body), tweaks...)
	if got.Code != status {
		r.t.Fatalf("%s: status %d, want %d: %.2000s", request, got.Code, status, got.Body)
	}
	return got
}

func (r *rig) send(request string, body io.Reader, tweaks ...tweak) reply {
	method, target, _ := strings.Cut(request, " ")
	req := httptest.NewRequestWithContext(r.t.Context(), method, target, body)
	req.Host, req.RemoteAddr = "localhost:8080", "127.0.0.1:50000"
	for _, change := range tweaks {
		change(req)
	}
	got := reply{r.t, httptest.NewRecorder()}
	r.handler.ServeHTTP(got.ResponseRecorder, req)
	return got
}

func (r reply) has(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Body.String(), text) {
			r.t.Fatalf("no %q in %s", text, r.Body)
		}
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Body.String(), text) {
			r.t.Fatalf("%q is in %s", text, r.Body)
		}
	}
	return r
}

// attribute returns the URL in the first place that the pattern's group matches.
func (r reply) attribute(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.Body.String())
	if match == nil {
		r.t.Fatalf("no %s in %s", pattern, r.Body)
	}
	return html.UnescapeString(match[1])
}

func decode[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body.Bytes(), &value); err != nil {
		r.t.Fatalf("%v in %s", err, r.Body)
	}
	return value
}
