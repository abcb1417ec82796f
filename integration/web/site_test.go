// Package web_test drives the dashboard in Chromium, and checks the API against its OpenAPI document, on a real cluster.
package web_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
)

const token = "0123456789abcdef-test"

var quiet = slog.New(slog.DiscardHandler)

// site is a program that has mounted the handler at /ops/jobs.
type site struct {
	url   string
	admin *admin.Admin
}

func newSite(t *testing.T, servers *harness.Servers, adminOptions admin.Options) *site {
	t.Helper()
	a, err := admin.New(servers.Client(t), adminOptions)
	harness.Must(t, err)
	t.Cleanup(func() { a.Close() })
	handler, err := web.New(a, web.Options{Token: token, Path: "/ops/jobs", ShowPayloads: true, Logger: quiet})
	harness.Must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/ops/jobs/", handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &site{server.URL + "/ops/jobs", a}
}

func (s *site) queue(t *testing.T, name string) *admin.Queue {
	t.Helper()
	q, err := s.admin.Create(t.Context(), name, 0)
	harness.Must(t, err)
	return q
}

func enqueue(t *testing.T, q *admin.Queue, jobs ...fairshard.Job) []fairshard.Receipt {
	t.Helper()
	receipts, err := q.EnqueueBatch(t.Context(), jobs)
	harness.Must(t, err)
	return receipts
}

// bury makes n dead letters, in a queue that has no job waiting.
func bury(t *testing.T, q *admin.Queue, n int, job fairshard.Job, cause string) {
	t.Helper()
	job.MaxAttempts = 1
	for range n {
		enqueue(t, q, job)
	}
	group, err := consumer.New(q.Queue, func(context.Context, *consumer.Job) error { return errors.New(cause) }, consumer.Options{Logger: quiet})
	harness.Must(t, err)
	harness.Must(t, group.RunUntilIdle(t.Context()))
}

// consume runs a consumer until the test ends.
func consume(t *testing.T, q *admin.Queue, workers int, handle consumer.Handler) {
	t.Helper()
	group, err := consumer.New(q.Queue, handle, consumer.Options{Concurrency: workers, Logger: quiet})
	harness.Must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- group.Run(t.Context()) }()
	t.Cleanup(func() { harness.Must(t, <-ended) })
}

func wantStats(t *testing.T, q *admin.Queue, want fairshard.Stats) {
	t.Helper()
	harness.Eventually(t, harness.Patience, func() error {
		got, err := q.Stats(t.Context())
		if err == nil && got != want {
			err = fmt.Errorf("the queue has %+v, want %+v", got, want)
		}
		return err
	})
}
