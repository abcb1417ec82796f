package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
)

// What a failed request did.
const (
	refused = "refused"
	partial = "partial"
	unknown = "unknown"
)

var (
	errUnauthorized = errors.New("a valid token is needed, as Authorization: Bearer TOKEN")
	errForbidden    = errors.New("forbidden")
	errTooLarge     = errors.New("the request is too large")
)

func forbidden(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errForbidden, fmt.Sprintf(format, args...))
}

// causes gives each error its status and code. An error that matches several takes the first.
var causes = []struct {
	err    error
	status int
	code   string
}{
	{fairshard.ErrUnknown, http.StatusServiceUnavailable, "outcome_unknown"},
	{fairshard.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
	{fairshard.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
	{fairshard.ErrRedisFull, http.StatusServiceUnavailable, "redis_full"},
	{fairshard.ErrNoReplica, http.StatusServiceUnavailable, "no_replica"},
	{errUnauthorized, http.StatusUnauthorized, "unauthorized"},
	{errForbidden, http.StatusForbidden, "forbidden"},
	{fairshard.ErrNoQueue, http.StatusNotFound, "no_queue"},
	{fairshard.ErrNoJob, http.StatusNotFound, "no_job"},
	{fairshard.ErrLayout, http.StatusConflict, "layout"},
	{fairshard.ErrBatchClosed, http.StatusConflict, "batch_closed"},
	{errTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{fairshard.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{fairshard.ErrInvalid, http.StatusBadRequest, "invalid"},
	{fairshard.ErrBacklogFull, http.StatusTooManyRequests, "backlog_full"},
}

// problem is an error as callers see it.
type problem struct {
	status  int
	Message string `json:"error"`
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	// Changed counts the jobs that a repair had changed before it failed.
	Changed int64 `json:"changed,omitempty"`
}

// interrupted is the error of a repair that had made some changes.
type interrupted struct {
	error
	changed int64
}

func (i interrupted) Unwrap() error { return i.error }

// progressed keeps a repair's progress with its error.
func progressed(outcome admin.Outcome, err error) (admin.Outcome, error) {
	if err != nil && outcome.Changed > 0 {
		err = interrupted{err, outcome.Changed}
	}
	return outcome, err
}

func describe(err error) problem {
	if long, is := errors.AsType[*http.MaxBytesError](err); is {
		err = errors.Join(err, fmt.Errorf("%w: its body may have %s bytes", errTooLarge, numeral.Count(long.Limit)))
	}
	p := problem{status: http.StatusInternalServerError, Message: err.Error(), Code: "internal", Outcome: refused}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			p.status, p.Code = cause.status, cause.code
			break
		}
	}
	if cut, is := errors.AsType[interrupted](err); is {
		p.Outcome, p.Changed = partial, cut.changed
	}
	if errors.Is(err, fairshard.ErrUnknown) {
		p.Outcome = unknown
	}
	return p
}

// announce describes err, sets the headers that go with it, and logs it if it is the server's.
func (h *Handler) announce(c *call, err error) problem {
	p := describe(err)
	switch p.status {
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="fairshard"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	}
	if p.status >= http.StatusInternalServerError && c.r.Context().Err() == nil {
		h.options.Logger.WarnContext(c.r.Context(), "request failed", "method", c.r.Method, "path", c.r.URL.EscapedPath(), "error", err)
	}
	return p
}

func (h *Handler) failJSON(c *call, err error) {
	p := h.announce(c, err)
	c.reply(p.status, p)
}

func (h *Handler) failPage(c *call, err error) {
	if p := h.announce(c, err); p.status == http.StatusUnauthorized {
		var form signInForm
		if c.r.Method == http.MethodGet {
			form.Next = c.r.URL.RequestURI()
		}
		err = h.render(c, p.status, "signin", "Sign in", form)
	} else {
		err = h.render(c, p.status, "problem", http.StatusText(p.status), p)
	}
	if err != nil {
		http.Error(c.w, err.Error(), http.StatusInternalServerError)
	}
}
