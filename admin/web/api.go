package web

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/tenant"
)

//go:embed openapi.json
var openAPI []byte

// endpoint is a route of the JSON API.
type endpoint struct {
	route
	// takes lists its query parameters, and "body" if it reads one.
	takes string
}

func (h *Handler) endpoints() []endpoint {
	const get, put, post, remove = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	const queue = "/queues/{queue}"
	return []endpoint{
		{route{get, "/openapi.json", 0, describeAPI}, ""},
		{route{get, "/doctor", Read, answer(h.doctor)}, ""},
		{route{get, "/queues", Read, answer(h.queueNames)}, ""},
		{route{put, "/queues/{new}", Repair, done(h.createQueue)}, "shards"},
		{route{get, queue, Read, answer(h.overview)}, ""},
		{route{remove, queue, Repair, answer(reported(h.deleteQueue))}, "dry_run"},
		{route{put, queue + "/pause", Repair, done(pauseQueue)}, "for"},
		{route{remove, queue + "/pause", Repair, done(resumeQueue)}, ""},
		{route{put, queue + "/retention", Repair, done(setRetention)}, "dead_max_age"},
		{route{get, queue + "/plans", Read, answer(plans)}, ""},
		{route{put, queue + "/plan", Repair, done(setPlan)}, "plan body"},
		{route{remove, queue + "/plan", Repair, done(deletePlan)}, "plan"},

		{route{get, queue + "/tenants", Read, answer(topTenants)}, "by limit"},
		{route{get, queue + "/tenant", Read, answer(oneTenant)}, "tenant"},
		{route{remove, queue + "/tenant", Repair, answer(reported(deleteTenant))}, "tenant dry_run"},
		{route{put, queue + "/tenant/pause", Repair, done(pauseTenant)}, "tenant for"},
		{route{remove, queue + "/tenant/pause", Repair, done(resumeTenant)}, "tenant"},
		{route{put, queue + "/tenant/policy", Repair, done(setPolicy)}, "tenant body"},

		{route{post, queue + "/jobs", Enqueue, h.enqueue}, "body"},
		{route{post, queue + "/jobs/batch", Enqueue, h.enqueueBatch}, "body"},
		{route{get, queue + "/jobs", Read, answer(h.listJobs)}, filterParams + " limit cursor payloads"},
		{route{get, queue + "/jobs/count", Read, answer(countJobs)}, filterParams},
		{route{get, queue + "/jobs/export", Read, h.export}, filterParams},
		{route{post, queue + "/jobs/redrive", Repair, answer(reported(redrive))}, filterParams + " dry_run"},
		{route{post, queue + "/jobs/delete", Repair, answer(reported(deleteChosen))}, filterParams + " dry_run all"},
		{route{get, queue + "/job", Read, answer(h.oneJob)}, jobParams + " payloads"},
		{route{post, queue + "/job/run", Repair, answer(reported(runJob))}, jobParams},
		{route{post, queue + "/job/cancel", Repair, answer(reported(cancelJob))}, jobParams},
		{route{get, queue + "/errors", Read, answer(errorGroups)}, filterParams},
	}
}

// strict refuses what the endpoint would otherwise ignore. A mistyped or empty filter must not delete everything.
func strict(e endpoint) route {
	names := strings.Fields(strings.TrimSuffix(e.takes, "body"))
	checked := e.route
	checked.serve = func(c *call) error {
		for name, values := range c.query.Values {
			switch {
			case !slices.Contains(names, name):
				return invalid("unknown parameter %.64q; this endpoint takes %q", name, names)
			case len(values) > 1 && (name != "id" || !strings.HasPrefix(e.takes, filterParams)):
				return invalid("the parameter %s is given more than once", name)
			case slices.Contains(values, "") && name != "tenant" && name != "plan" && name != "cursor":
				return invalid("the parameter %s is empty", name)
			}
		}
		if c.r.ContentLength != 0 && !strings.HasSuffix(e.takes, "body") {
			if n, _ := c.r.Body.Read(make([]byte, 1)); n > 0 {
				return invalid("this endpoint takes no body; give its parameters in the query string")
			}
		}
		return e.serve(c)
	}
	return checked
}

// reply sends a value as JSON.
func (c *call) reply(status int, value any) {
	c.replyWith(status)
	_ = json.NewEncoder(c.w).Encode(value) // It fails only if the caller has gone.
}

// replyWith sends pieces that together are JSON.
func (c *call) replyWith(status int, pieces ...[]byte) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	for _, piece := range pieces {
		_, _ = c.w.Write(piece) // It fails only if the caller has gone.
	}
}

// answer serves what read returns.
func answer[T any](read func(*call) (T, error)) func(*call) error {
	return func(c *call) error {
		value, err := read(c)
		if err == nil {
			c.reply(http.StatusOK, value)
		}
		return err
	}
}

// done serves a write that has nothing to report.
func done(write func(*call) error) func(*call) error {
	return func(c *call) error {
		err := write(c)
		if err == nil {
			c.w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
}

func describeAPI(c *call) error {
	c.replyWith(http.StatusOK, openAPI)
	return nil
}

func (h *Handler) doctor(c *call) (map[string][]admin.Finding, error) {
	findings, err := h.admin.Doctor(c.r.Context())
	return map[string][]admin.Finding{"findings": findings}, err
}

func (h *Handler) queueNames(c *call) (map[string][]string, error) {
	names, err := h.admin.Queues(c.r.Context())
	return map[string][]string{"queues": append([]string{}, names...)}, err
}

func (h *Handler) createQueue(c *call) error {
	shards := c.query.number("shards")
	if c.query.err != nil {
		return c.query.err
	}
	_, err := h.admin.Create(c.r.Context(), c.r.PathValue("new"), shards)
	return err
}

func (h *Handler) overview(c *call) (admin.Overview, error) { return h.observe(c.r.Context(), c.queue) }

func plans(c *call) (map[string]map[string]tenant.Policy, error) {
	all, err := c.queue.Plans(c.r.Context())
	return map[string]map[string]tenant.Policy{"plans": all}, err
}

// policy reads the body, and returns any error so far in the query.
func (c *call) policy() (policy tenant.Policy, err error) {
	body, err := c.body(maxSmallBody)
	if err != nil {
		return policy, err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte(byteOrderMark)))
	if !json.Valid(body) || body[0] != '{' {
		return policy, invalid(`the body must be one JSON object, such as {"weight":2}`)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&policy); err != nil {
		return policy, invalid("the policy: %v", err)
	}
	return policy, c.query.err
}

func setPolicy(c *call) error {
	name := c.query.tenant()
	policy, err := c.policy()
	if err != nil {
		return err
	}
	return c.queue.SetPolicy(c.r.Context(), name, policy)
}

func setPlan(c *call) error {
	name := c.query.text(c.query.required("plan"))
	plan, err := c.policy()
	if err != nil {
		return err
	}
	return c.queue.SetPlan(c.r.Context(), name, plan)
}

func deletePlan(c *call) error {
	name := c.query.text(c.query.required("plan"))
	if c.query.err != nil {
		return c.query.err
	}
	return c.queue.DeletePlan(c.r.Context(), name)
}

func topTenants(c *call) (admin.Tenants, error) {
	order, limit := c.query.order(), c.query.number("limit")
	if c.query.err != nil {
		return admin.Tenants{}, c.query.err
	}
	return c.queue.Tenants(c.r.Context(), order, limit)
}

func oneTenant(c *call) (admin.TenantDetail, error) {
	name := c.query.tenant()
	if c.query.err != nil {
		return admin.TenantDetail{}, c.query.err
	}
	return c.queue.Tenant(c.r.Context(), name)
}

// reveal is the one gate through which payloads, headers and results leave.
func (h *Handler) reveal(c *call, wanted bool) bool {
	if wanted && !h.options.ShowPayloads {
		c.query.check(forbidden("payloads are hidden on this server; start it with them shown"))
	}
	return wanted && h.options.ShowPayloads
}

func (h *Handler) listJobs(c *call) (admin.Listing, error) {
	filter := c.query.filter()
	page := admin.Page{Limit: c.query.number("limit"), Cursor: c.query.Get("cursor"), Payloads: h.reveal(c, c.query.flag("payloads"))}
	if c.query.err != nil {
		return admin.Listing{}, c.query.err
	}
	return c.queue.List(c.r.Context(), filter, page)
}

func (h *Handler) oneJob(c *call) (admin.JobDetail, error) {
	ref, payloads := c.query.job(), h.reveal(c, c.query.flag("payloads"))
	if c.query.err != nil {
		return admin.JobDetail{}, c.query.err
	}
	return c.queue.Job(c.r.Context(), ref, payloads)
}

func countJobs(c *call) (map[string]int64, error) {
	filter := c.query.filter()
	if c.query.err != nil {
		return nil, c.query.err
	}
	count, err := c.queue.Count(c.r.Context(), filter)
	return map[string]int64{"count": count}, err
}

func errorGroups(c *call) (admin.ErrorGroups, error) {
	filter := c.query.filter()
	if c.query.err != nil {
		return admin.ErrorGroups{}, c.query.err
	}
	return c.queue.ErrorGroups(c.r.Context(), filter, 0)
}

// download sends an export as it is read.
type download struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", "application/x-ndjson")
		d.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallTimeout)) // A wrapped writer may not support it.
	return d.w.Write(p)
}

func (h *Handler) export(c *call) error {
	filter := c.query.filter()
	if h.reveal(c, true); c.query.err != nil {
		return c.query.err
	}
	out := &download{w: c.w, name: c.queue.Name() + ".jsonl"}
	_, err := c.queue.Export(c.r.Context(), filter, out, admin.Run{})
	if err == nil {
		_, err = out.Write(nil)
	}
	if err != nil && out.begun {
		// Breaking the connection is the only way left to say that the file is not whole.
		h.announce(c, err)
		panic(http.ErrAbortHandler)
	}
	return err
}
