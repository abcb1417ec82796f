package web_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
)

func TestWithNoTokenOnlyThisMachineIsServed(t *testing.T) {
	r := newRig(t, web.Options{})
	for _, request := range []string{"GET /", "GET " + api} {
		r.want(200, request, "")
		r.want(200, request, "", peer("[::1]:50000"), host("[::1]:8080"))
		r.want(403, request, "", peer("192.0.2.7:50000")).has("set a token")
		r.want(403, request, "", header("X-Forwarded-For", "192.0.2.7"))
	}
}

func TestForeignHostIsRefused(t *testing.T) {
	r := newRig(t, web.Options{Token: fullToken, Hosts: []string{"Jobs.Example.com"}})
	for name, status := range map[string]int{
		"localhost": 200, "127.0.0.1:1": 200, "192.0.2.7:8080": 200, "jobs.example.com:443": 200, "JOBS.example.com.": 200,
		"other.example": 403, "localhost.other.example": 403, "127.0.0.1.other.example": 403, "x.jobs.example.com": 403, "": 403,
	} {
		r.want(status, "GET /", "", host(name), bearer(fullToken))
		r.want(status, "GET "+api, "", host(name), bearer(fullToken))
	}
}

// Every route is tried, so that a new one cannot be added unguarded.
func TestEveryRouteIsGuarded(t *testing.T) {
	open := map[string]bool{"GET /assets/x": true, "POST /signin": true, "POST /signout": true, "GET /api/v1/openapi.json": true}
	r, readOnly := newRig(t, withTokens), newRig(t, web.Options{ReadOnly: true})
	r.enqueue(fairshard.Job{})
	for _, route := range r.handler.Routes() {
		request := strings.NewReplacer("{queue}", "email", "{new}", "email", "{file}", "x", "{$}", "").Replace(route)
		r.want(403, request, "", bearer(fullToken), host("other.example"))
		writes := !strings.HasPrefix(request, "GET")
		if writes {
			r.want(403, request, "", bearer(fullToken), header("Sec-Fetch-Site", "cross-site"))
			r.want(403, request, "", bearer(fullToken), header("Sec-Fetch-Site", "same-site"))
			r.want(403, request, "", bearer(fullToken), header("Origin", "http://localhost:9999"))
		}
		if open[request] {
			continue
		}
		r.want(401, request, "")
		r.want(401, request, "", bearer(fullToken+"x"))
		if writes {
			r.want(403, request, "", bearer(readToken))
			readOnly.want(403, request, "").has("read-only")
		}
		if request != "POST "+api+"/jobs" && request != "POST "+api+"/jobs/batch" {
			r.want(403, request, "", bearer(enqueueToken))
		}
	}
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestEachTokenDoesItsPart(t *testing.T) {
	options := withTokens
	options.Token += "\r\n"
	options.Metrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1") })
	r := newRig(t, options)
	r.want(201, "POST "+api+"/jobs", "{}", bearer(enqueueToken), peer("192.0.2.7:1"))
	r.want(200, "POST "+api+"/jobs/batch", "{}", bearer(enqueueToken))
	r.want(200, "GET /metrics", "", bearer(readToken)).has("up 1")
	r.want(401, "GET /metrics", "")
	r.want(403, "GET /metrics", "", bearer(enqueueToken))
	r.want(200, "GET /queues/email/", "", bearer(readToken)).lacks(`id="pause"`)
	r.want(200, "GET /queues/email/", "", bearer(fullToken)).has(`id="pause"`).lacks(fullToken)
	r.want(204, "PUT "+api+"/pause", "", bearer(fullToken))
}

func TestBrowserSignsInAndOut(t *testing.T) {
	options := withTokens
	options.Path = "/ops"
	r := newRig(t, options)
	action := r.want(401, "GET /ops/queues/email/jobs?state=dead", "").attribute(`action="([^"]*signin[^"]*)"`)
	r.want(401, "POST "+action, "token=wrong").has("does not open")
	r.want(401, "POST "+action, "token="+enqueueToken)

	signedIn := r.want(303, "POST "+action, "token="+readToken)
	if got := signedIn.Header().Get("Location"); got != "/ops/queues/email/jobs?state=dead" {
		t.Errorf("signing in leads to %q", got)
	}
	cookie, err := http.ParseSetCookie(signedIn.Header().Get("Set-Cookie"))
	if r.must(err); !cookie.HttpOnly || cookie.Path != "/ops/" || strings.Contains(cookie.Value, readToken) {
		t.Errorf("the cookie is %v", cookie)
	}
	session := header("Cookie", cookie.Name+"="+cookie.Value)
	r.want(200, "GET /ops/", "", session)
	r.want(403, "POST /ops/queues/email/pause", "", session)
	r.want(401, "GET /ops/", "", header("Cookie", cookie.Name+"=9"+cookie.Value))
	r.want(200, "GET /ops/", "", header("Cookie", cookie.Name+"="+web.Session(readToken, time.Now().Add(time.Minute))))
	r.want(401, "GET /ops/", "", header("Cookie", cookie.Name+"="+web.Session(readToken, time.Now().Add(-time.Minute))))

	if got := r.want(303, "POST /ops/signin?next=//other.example/", "token="+fullToken).Header().Get("Location"); got != "/ops/" {
		t.Errorf("signing in leads away, to %q", got)
	}
	if got := r.want(303, "POST /ops/signout", "", session).Header().Get("Set-Cookie"); !strings.Contains(got, "Max-Age=0") {
		t.Errorf("signing out sets %q", got)
	}
}

func TestAuthorizeTakesThePlaceOfTokens(t *testing.T) {
	r := newRig(t, web.Options{Authorize: func(r *http.Request) web.Access {
		return map[string]web.Access{"operator": web.Full, "viewer": web.Read}[r.Header.Get("Role")]
	}})
	r.want(403, "GET /", "")
	r.want(200, "GET /", "", header("Role", "viewer"), peer("192.0.2.7:1"))
	r.want(403, "PUT "+api+"/pause", "", header("Role", "viewer"))
	r.want(204, "PUT "+api+"/pause", "", header("Role", "operator"))
}

func TestBadOptionsAreRefused(t *testing.T) {
	r := newRig(t, web.Options{})
	for cause, options := range map[string]web.Options{
		"at least 16":  {Token: "hunter2"},
		"read token":   {ReadToken: " \n"},
		"the same":     {Token: fullToken, EnqueueToken: fullToken},
		"not both":     {Token: fullToken, Authorize: func(*http.Request) web.Access { return web.Full }},
		`path "jobs"`:  {Path: "jobs"},
		`path "/a/.."`: {Path: "/a/.."},
		"no scheme":    {Hosts: []string{"https://jobs.example.com"}},
		"MaxBody":      {MaxBody: -1},
	} {
		_, err := web.New(r.admin, options)
		if !errors.Is(err, fairshard.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestListeningBeyondLoopbackNeedsAToken(t *testing.T) {
	r := newRig(t, web.Options{})
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := r.handler.Listen(addr); !errors.Is(err, web.ErrNeedsToken) {
			t.Errorf("%s: got %v", addr, err)
		}
	}
}

func TestServeAnswersUntilItsContextEnds(t *testing.T) {
	r := newRig(t, web.Options{})
	listener, err := r.handler.Listen("127.0.0.1:0")
	r.must(err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- r.handler.Serve(ctx, listener) }()

	response, err := http.Post("http://"+listener.Addr().String()+api+"/jobs", "", strings.NewReader("{}"))
	r.must(err)
	response.Body.Close()
	stop()
	r.must(<-served)
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestProbesNeedNoTokenAndFollowRedis(t *testing.T) {
	r := newRigOn(t, withTokens, admin.Options{Timeout: time.Second}, nil)
	r.want(200, "GET /readyz", "", host("pod.internal"))
	addr := r.redis.Addr()
	r.redis.Close()
	r.want(503, "GET /readyz", "").lacks(addr)
	r.want(200, "GET /healthz", "", host("pod.internal"))
}
