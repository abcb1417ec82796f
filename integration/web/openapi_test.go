package web_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/integration/harness"
)

// contract sends requests, and checks each exchange against the document that the server gives.
type contract struct {
	t        *testing.T
	url      string
	token    string
	document *openapi3.T
	// succeeded has the operations that have been seen to succeed.
	succeeded map[*openapi3.Operation]bool
}

func newContract(t *testing.T, s *site) *contract {
	c := &contract{t: t, url: s.url + "/api/v1", token: token, succeeded: map[*openapi3.Operation]bool{}}
	_, _, text := c.send("GET /openapi.json", "")
	var err error
	c.document, err = openapi3.NewLoader().LoadFromData([]byte(text))
	harness.Must(t, err)
	harness.Must(t, c.document.Validate(t.Context()))
	// The document leaves room for new fields. The test does not, so that each must be described.
	for _, schema := range c.document.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", openapi3filter.PlainBodyDecoder)
	return c
}

func (c *contract) request(line, body string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+target, strings.NewReader(body))
	harness.Must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if strings.HasSuffix(body, "\n") {
		request.Header.Set("Content-Type", "application/x-ndjson")
	}
	return request
}

func (c *contract) send(line, body string) (status int, header http.Header, text string) {
	response, err := http.DefaultClient.Do(c.request(line, body))
	harness.Must(c.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	harness.Must(c.t, err)
	return response.StatusCode, response.Header, string(answer)
}

func (c *contract) want(want int, line, body string) string {
	c.t.Helper()
	status, header, text := c.send(line, body)
	if status != want {
		c.t.Fatalf("%s: status %d, want %d: %s", line, status, want, text)
	}
	request := c.request(line, body)
	path := strings.Replace(strings.TrimPrefix(request.URL.Path, "/ops/jobs/api/v1"), "email", "{queue}", 1)
	item := c.document.Paths.Value(path)
	input := &openapi3filter.RequestValidationInput{
		Request: request, PathParams: map[string]string{"queue": "email"},
		Route:   &routers.Route{Spec: c.document, Path: path, PathItem: item, Method: request.Method, Operation: item.GetOperation(request.Method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true},
	}
	if status < http.StatusBadRequest {
		c.succeeded[input.Route.Operation] = true
		if err := openapi3filter.ValidateRequest(c.t.Context(), input); err != nil {
			c.t.Errorf("%s: %.600v", line, err)
		}
	}
	if err := openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: header, Body: io.NopCloser(strings.NewReader(text)), Options: input.Options,
	}); err != nil {
		c.t.Errorf("%s: %.600v", line, err)
	}
	return text
}

func TestAPIKeepsToItsOpenAPIDocument(t *testing.T) {
	servers := harness.New(t, harness.Options{})
	s := newSite(t, servers, admin.Options{MaxPayload: 1000, Timeout: 3 * time.Second})
	c := newContract(t, s)
	const queue = "/queues/email"
	readAll := func() {
		for _, path := range []string{"", "/plans", "/tenants?by=dead&limit=5", "/tenants", "/tenant?tenant=acme", "/jobs?payloads=true", "/jobs/count?state=dead", "/errors"} {
			c.want(200, "GET "+queue+path, "")
		}
	}

	c.want(200, "GET /openapi.json", "")
	c.want(200, "GET /queues", "")
	c.want(404, "POST "+queue+"/jobs", "{}")
	c.want(204, "PUT "+queue+"?shards=6", "")
	c.want(409, "PUT "+queue+"?shards=7", "")
	readAll()

	q := s.queue(t, "email")
	bury(t, q, 3, fairshard.Job{Tenant: "acme", Payload: []byte{0xff}}, awkwardErr)
	c.want(204, "PUT "+queue+"/plan?plan=pro", `{"weight":2,"max_concurrency":-1,"rate":100.5,"burst":3}`)
	c.want(204, "PUT "+queue+"/tenant/policy?tenant=small", `{"max_backlog":1}`)
	c.want(204, "PUT "+queue+"/retention?dead_max_age=720h", "")
	const whole = `{"tenant":"acme","id":"a","kind":"send","key":"k","payload":{"to":1},"headers":{"h":"v"},"priority":"high",` +
		`"timeout":"1m","max_attempts":3,"keep_result":60,"dedupe_for":"1h","deadline":"2199-01-01T00:00:00Z"}`
	c.want(201, "POST "+queue+"/jobs", whole)
	c.want(200, "POST "+queue+"/jobs", whole)
	c.want(200, "POST "+queue+"/jobs/batch", `[{"tenant":"acme","id":"b","key":"k"},{"tenant":"small","id":"c","delay":"1h"}]`)
	c.want(200, "POST "+queue+"/jobs/batch", `{"tenant":"acme","id":"d","payload_base64":"/w==","run_at":"2199-01-01T00:00:00Z"}`+"\n")
	for _, path := range []string{"/jobs", "/jobs/batch"} {
		c.want(429, "POST "+queue+path, `{"tenant":"small"}`)
		c.want(413, "POST "+queue+path, `{"payload":"`+strings.Repeat("x", 1001)+`"}`)
		c.want(400, "POST "+queue+path, `{"tennant":""}`)
	}

	consume(t, q, 1, hold(t))
	wantStats(t, q, fairshard.Stats{Waiting: 1, Running: 1, Scheduled: 2, Dead: 3})
	c.want(204, "PUT "+queue+"/pause?for=1h", "")
	c.want(204, "PUT "+queue+"/tenant/pause?tenant=acme", "")
	readAll()
	c.want(200, "GET /doctor", "")
	c.want(200, "GET "+queue+"/jobs/export?state=dead", "")
	for _, id := range []string{"a", "b", "d"} {
		c.want(200, "GET "+queue+"/job?payloads=true&tenant=acme&caller_id="+id, "")
	}
	c.want(404, "GET "+queue+"/job?tenant=acme&caller_id=z", "")
	c.want(200, "POST "+queue+"/job/run?tenant=acme&caller_id=d", "")
	c.want(200, "POST "+queue+"/jobs/redrive?error=said", "")
	c.want(200, "POST "+queue+"/jobs/delete?tenant=acme&state=waiting", "")
	c.want(200, "POST "+queue+"/job/cancel?tenant=acme&caller_id=a", "")
	c.want(200, "DELETE "+queue+"/tenant?tenant=small", "")
	wantStats(t, q, fairshard.Stats{Waiting: 1})
	c.want(200, "GET "+queue+"/job?tenant=acme&caller_id=a", "")
	c.want(204, "DELETE "+queue+"/tenant/pause?tenant=acme", "")
	c.want(204, "DELETE "+queue+"/pause", "")
	c.want(204, "DELETE "+queue+"/plan?plan=pro", "")
	c.want(200, "DELETE "+queue+"?dry_run=true", "")

	for path, item := range c.document.Paths.Map() {
		for method, operation := range item.Operations() {
			if !c.succeeded[operation] {
				t.Errorf("%s %s was not tried", method, path)
			}
		}
	}

	home, err := q.Locate(t.Context(), "acme")
	harness.Must(t, err)
	node, err := servers.PrimaryOf(t.Context(), home.Keys.Ready)
	harness.Must(t, err)
	harness.Must(t, node.Freeze())
	defer func() { harness.Must(t, node.Thaw()) }()
	if text := c.want(200, "GET "+queue, ""); !strings.Contains(text, `"missing":[`) || strings.Contains(text, `"missing":[]`) {
		t.Errorf("no shard is missing from %s", text)
	}
	c.want(503, "POST "+queue+"/jobs", `{"tenant":"acme"}`)
	c.token = "wrong"
	c.want(401, "GET /queues", "")
}
