package web

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fairshard/fairshard/admin"
)

const (
	apiRoot = "/api/v1"
	// maxSmallBody bounds a form, a policy or a plan.
	maxSmallBody = 64 << 10
	// stallTimeout is how long a body may go without progress.
	stallTimeout = 30 * time.Second

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Handler serves the dashboard, the JSON API under /api/v1, the probes /healthz and /readyz, and /metrics.
type Handler struct {
	admin       *admin.Admin
	options     Options
	credentials []credential
	origins     *http.CrossOriginProtection
	mux         *http.ServeMux
	history     history
}

// route is one method and path, and what a caller needs for it.
type route struct {
	method, path string
	need         Access
	serve        func(*call) error
}

// call is one request in progress.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	access Access
	query  params
	// queue is the one that the path names, if it names one.
	queue *admin.Queue
}

// New returns a handler over a's queues. It does no I/O, and a stays the caller's to close.
func New(a *admin.Admin, options Options) (*Handler, error) {
	if a == nil {
		return nil, invalid("the dashboard needs an Admin")
	}
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	h := &Handler{
		admin: a, options: options, credentials: options.credentials(),
		origins: http.NewCrossOriginProtection(), mux: http.NewServeMux(),
	}
	for _, page := range h.pages() {
		h.mux.Handle(page.method+" "+options.Path+page.path, h.guard(page, h.failPage))
	}
	for _, e := range h.endpoints() {
		h.mux.Handle(e.method+" "+options.Path+apiRoot+e.path, h.guard(strict(e), h.failJSON))
	}
	if options.Metrics != nil {
		h.mux.Handle("GET "+options.Path+"/metrics", h.guard(route{need: Read, serve: h.metrics}, h.failJSON))
	}
	h.mux.HandleFunc("GET "+options.Path+"/healthz", func(w http.ResponseWriter, _ *http.Request) { probe(w, nil) })
	h.mux.HandleFunc("GET "+options.Path+"/readyz", func(w http.ResponseWriter, r *http.Request) { probe(w, a.Ping(r.Context())) })
	return h, nil
}

// ServeHTTP answers one request.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		body := &patientBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
		body.extend()
		r = r.WithContext(r.Context()) // A copy, as the server's own request must keep its body.
		r.Body = body
	}
	h.mux.ServeHTTP(w, r)
}

// guard admits a request, reads its query and opens its queue, before the route serves it.
func (h *Handler) guard(rt route, fail func(*call, error)) http.HandlerFunc {
	serve := func(c *call) (err error) {
		if c.access, err = h.admit(c.r, rt.need); err != nil {
			return err
		}
		// A parameter that was dropped for being malformed would widen a filter.
		if c.query.Values, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
			return invalid("the query string: %v", err)
		}
		if name := c.r.PathValue("queue"); name != "" {
			if c.queue, err = h.admin.Queue(c.r.Context(), name); err != nil {
				return err
			}
		}
		return rt.serve(c)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{w: w, r: r, query: params{spelled: !strings.HasPrefix(r.URL.Path, h.options.Path+apiRoot)}}
		err := serve(c)
		if c.access&rt.need&Repair != 0 && r.Method != http.MethodGet {
			h.options.Logger.InfoContext(r.Context(), "repair requested",
				"method", r.Method, "url", r.URL.RequestURI(), "from", r.RemoteAddr, "error", err)
		}
		if err != nil {
			fail(c, err)
		}
	}
}

func (h *Handler) metrics(c *call) error {
	h.options.Metrics.ServeHTTP(c.w, c.r)
	return nil
}

// probe answers anyone, so it gives no detail.
func probe(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, "Redis does not answer", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // A prober that has gone needs no answer.
}

// patientBody lets a request's body take any time, so long as it keeps coming. Its errors are the caller's fault.
type patientBody struct {
	io.ReadCloser
	control *http.ResponseController
	ended   bool
}

func (b *patientBody) extend() {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout)) // A wrapped writer may not support it.
}

func (b *patientBody) Read(p []byte) (int, error) {
	// Past the end, a deadline would cancel the request's context.
	if !b.ended {
		b.extend()
	}
	n, err := b.ReadCloser.Read(p)
	if b.ended = err != nil; b.ended && !errors.Is(err, io.EOF) {
		err = invalid("the request's body broke off: %v", err)
	}
	return n, err
}

// limitBody refuses a body that is declared to be over limit bytes, and cuts off one that turns out so.
func (c *call) limitBody(limit int) error {
	if c.r.ContentLength > int64(limit) {
		return &http.MaxBytesError{Limit: int64(limit)}
	}
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, int64(limit))
	return nil
}

// body reads a body of up to limit bytes.
func (c *call) body(limit int) ([]byte, error) {
	if err := c.limitBody(limit); err != nil {
		return nil, err
	}
	body := bytes.NewBuffer(make([]byte, 0, max(0, c.r.ContentLength)+bytes.MinRead))
	_, err := body.ReadFrom(c.r.Body)
	return body.Bytes(), err
}
