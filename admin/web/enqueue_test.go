package web_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/tenant"
)

type receipt struct {
	Line                     int
	ID, Error, Code, Outcome string
	Duplicate                bool
}

type batch struct {
	Error, Code, Outcome                         string
	Lines, Enqueued, Duplicates, Failed, Unknown int
	Receipts                                     []receipt
}

func TestEnqueueStoresAJobOnceForItsID(t *testing.T) {
	r := newRig(t, web.Options{})
	const job = "\ufeff{\r\n \"tenant\": \"acme\", \"id\": \"order-1\", \"payload\": {\"to\":1}\r\n}\r\n"
	first := decode[receipt](r.want(201, "POST "+api+"/jobs", job))
	if again := decode[receipt](r.want(200, "POST "+api+"/jobs", job)); !again.Duplicate || again.ID != first.ID {
		t.Errorf("got %+v, then %+v", first, again)
	}
	stored, err := r.queue.Job(t.Context(), admin.JobRef{ID: first.ID}, true)
	if r.must(err); stored.Tenant != "acme" || string(stored.Payload) != `{"to":1}` {
		t.Errorf("stored %+v", stored)
	}
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestRefusedEnqueueSaysWhy(t *testing.T) {
	r := newRigOn(t, web.Options{MaxBody: 1000}, admin.Options{MaxPayload: 100}, nil)
	r.must(r.queue.SetPolicy(t.Context(), "full", tenant.Policy{MaxBacklog: 1}))
	r.enqueue(fairshard.Job{Tenant: "full"})
	sized := func(n int) string { return fmt.Sprintf(`{"payload":%q}`, strings.Repeat("x", n)) }
	for _, path := range []string{"/jobs", "/jobs/batch"} {
		post := "POST " + api + path
		if got := r.want(429, post, `{"tenant":"full"}`).has(`"code":"backlog_full"`, `"outcome":"refused"`); got.Header().Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
		r.want(413, post, sized(101)).has(`"too_large"`)
		r.want(413, post, sized(1000)).has(`"too_large"`)
		r.want(413, post, sized(1000), chunked).has(`"too_large"`)
		r.want(400, post, `{"tennant":"acme"}`).has("tennant")
		r.want(400, post, `{"tenant":`)
		r.want(409, post, `{"tenant":"acme","batch":"none"}`).has(`"batch_closed"`)
		r.want(404, "POST /api/v1/queues/emial"+path, "{}").has(`"no_queue"`)
	}
	r.want(400, "POST "+api+"/jobs", "")
	r.want(400, "POST "+api+"/jobs", "{}\n{}")
	r.want(413, "POST "+api+"/jobs/batch", "["+strings.Repeat("{},", 500)+"{}]", chunked)
	r.want(200, "GET /api/v1/queues", "").has(`["email"]`)
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestArrayGetsAReceiptForEachJob(t *testing.T) {
	r := newRig(t, web.Options{})
	r.must(r.queue.SetPolicy(t.Context(), "small", tenant.Policy{MaxBacklog: 1}))
	got := decode[batch](r.want(429, "POST "+api+"/jobs/batch", ` [{"tenant":"small"},{"tenant":"small"},{"id":"a"},{"id":"a"}]`))
	if got.Outcome != "partial" || got.Enqueued != 2 || got.Failed != 1 || got.Duplicates != 1 || len(got.Receipts) != 4 {
		t.Fatalf("got %+v", got)
	}
	if all := got.Receipts; all[0].ID == "" || all[1].Code != "backlog_full" || all[1].Line != 2 || !all[3].Duplicate || all[3].ID != all[2].ID {
		t.Errorf("got %+v", all)
	}
	r.want(200, "POST "+api+"/jobs/batch", "[]").has(`"receipts":[]`)
	r.wantStats(fairshard.Stats{Waiting: 2})
}

func TestOverlongArrayIsRefusedWhole(t *testing.T) {
	r := newRig(t, web.Options{})
	r.want(413, "POST "+api+"/jobs/batch", "["+strings.Repeat("{},", 100_000)+"{}]").has("100,000", "JSON Lines")
	r.want(200, "POST "+api+"/jobs/batch", `[{"payload":"`+strings.Repeat(",", 200_000)+`"}]`)
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestStreamStopsAtItsFirstBadLine(t *testing.T) {
	r := newRig(t, web.Options{})
	got := decode[batch](r.want(400, "POST "+api+"/jobs/batch", "\ufeff{}\r\n\r\n{}\r\nnonsense\r\n{}\r\n"))
	if got.Outcome != "partial" || got.Enqueued != 2 || len(got.Receipts) != 1 || got.Receipts[0].Line != 4 {
		t.Errorf("got %+v", got)
	}
	r.wantStats(fairshard.Stats{Waiting: 2})
}

func TestStreamThatBreaksOffSaysWhatWasStored(t *testing.T) {
	r := newRig(t, web.Options{})
	body := io.MultiReader(strings.NewReader(strings.Repeat("{}\n", 2000)+`{"ten`), iotest.ErrReader(io.ErrUnexpectedEOF))
	got := decode[batch](r.send("POST "+api+"/jobs/batch", body))
	if got.Code != "invalid" || got.Outcome != "partial" {
		t.Errorf("got %+v", got)
	}
	r.wantStats(fairshard.Stats{Waiting: int64(got.Enqueued)})
}

func TestOpenStreamIsAnsweredAtItsFirstRefusal(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := newRig(t, web.Options{})
		r.must(r.queue.SetPolicy(t.Context(), "small", tenant.Policy{MaxBacklog: 1}))
		server := httptest.NewUnstartedServer(r.handler)
		server.EnableHTTP2 = http2
		server.StartTLS()
		defer server.Close()

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		open, feed := io.Pipe()
		defer feed.Close()
		body := struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(strings.Repeat(`{"tenant":"small"}`+"\n", 2)), open), open}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+api+"/jobs/batch", body)
		r.must(err)
		response, err := server.Client().Do(request)
		r.must(err)
		if response.Body.Close(); response.StatusCode != http.StatusTooManyRequests {
			t.Errorf("over %s the status is %d", response.Proto, response.StatusCode)
		}
		r.wantStats(fairshard.Stats{Waiting: 1})
	}
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// deafConn gets no more replies once any connection has sent the word "unanswered".
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("unanswered")) {
		c.deaf.Store(true)
	}
	return c.Conn.Write(p)
}

func (c deafConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.deaf.Load() {
			return n, err
		}
	}
}

func TestRedisAwayTellsRefusedFromUnknown(t *testing.T) {
	for _, path := range []string{"/jobs", "/jobs/batch"} {
		t.Run("unknown"+path, func(t *testing.T) {
			t.Parallel()
			var deaf atomic.Bool
			r := newRigOn(t, web.Options{}, admin.Options{Timeout: 2 * time.Second}, func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				if err != nil {
					return nil, err
				}
				return deafConn{conn, &deaf}, nil
			})
			got := decode[batch](r.want(503, "POST "+api+path, `{"payload":"unanswered"}`))
			if got.Code != "outcome_unknown" || got.Outcome != "unknown" {
				t.Errorf("got %+v", got)
			}
		})
		t.Run("refused"+path, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, web.Options{}, admin.Options{Timeout: time.Second}, nil)
			r.redis.Close()
			r.want(503, "GET /queues/email/", "") // This finds the old connections closed, so that no write can go to one.
			if got := decode[batch](r.want(503, "POST "+api+path, "{}")); got.Code != "unavailable" || got.Outcome != "refused" {
				t.Errorf("got %+v", got)
			}
		})
	}
}
