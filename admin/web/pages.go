package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/tenant"
)

const (
	queuesAPage  = 24
	tenantsAPage = 50
	surveyors    = 8
)

func (h *Handler) pages() []route {
	const get, post = http.MethodGet, http.MethodPost
	const queue = "/queues/{queue}/"
	routes := []route{
		{get, "/assets/{file}", 0, serveAsset},
		{post, "/signin", 0, form(h.signIn)},
		{post, "/signout", 0, h.signOut},
		{get, "/{$}", Read, show(h, "queues", "Queues", h.queuesPage)},
		{get, queue + "{$}", Read, show(h, "overview", "Overview", h.overviewPage)},
		{get, queue + "fleet", Read, show(h, "fleet", "Shards and consumers", h.overview)},
		{get, queue + "settings", Read, show(h, "settings", "Settings", h.settingsPage)},
		{get, queue + "tenants", Read, show(h, "tenants", "Tenants", tenantsPage)},
		{get, queue + "tenant", Read, show(h, "tenant", "Tenant", oneTenant)},
		{get, queue + "jobs", Read, show(h, "jobs", "Jobs", h.jobsPage)},
		{get, queue + "dead", Read, show(h, "dead", "Dead letters", h.deadPage)},
		{get, queue + "job", Read, show(h, "job", "Job", h.jobPage)},
		{get, queue + "export", Read, h.export},

		{post, queue + "pause", Repair, change(pauseQueue, "", "")},
		{post, queue + "resume", Repair, change(resumeQueue, "", "")},
		{get, queue + "retention", Repair, show(h, "retention", "Confirm", retentionPage)},
		{post, queue + "retention", Repair, change(submitRetention, "settings", "saved")},
		{post, queue + "pause-tenant", Repair, change(pauseTenant, "tenant", "")},
		{post, queue + "resume-tenant", Repair, change(resumeTenant, "tenant", "")},
		{post, queue + "policy", Repair, change(submitPolicy, "tenant", "saved")},
	}
	for _, a := range h.actions() {
		routes = append(routes, route{post, queue + a.Name, Repair, perform(a)})
		if a.Verb != "" {
			routes = append(routes, route{get, queue + a.Name, Repair, show(h, "confirm", "Confirm", a.confirm)})
		}
	}
	return routes
}

// show serves a page of what read returns.
func show[T any](h *Handler, page, title string, read func(*call) (T, error)) func(*call) error {
	return func(c *call) error {
		content, err := read(c)
		if err != nil {
			return err
		}
		return h.render(c, http.StatusOK, page, title, content)
	}
}

// queueRow is a queue in the list of all. One that cannot be read has a Problem, and spares the others.
type queueRow struct {
	admin.Overview
	Name, Problem string
	Rate          float64
}

func (h *Handler) survey(ctx context.Context, names []string) []queueRow {
	rows := make([]queueRow, len(names))
	var reads errgroup.Group
	reads.SetLimit(surveyors)
	for i, name := range names {
		reads.Go(func() error {
			row := &rows[i]
			row.Name = name
			q, err := h.admin.Queue(ctx, name)
			if err == nil {
				row.Overview, err = h.observe(ctx, q)
			}
			if err != nil {
				row.Problem = err.Error()
				return err
			}
			points := h.history.points(name)
			row.Rate = points[len(points)-1].succeeded
			return nil
		})
	}
	_ = reads.Wait() // Each row has its own error.
	return rows
}

type queuesView struct {
	Rows []queueRow
	// Next is the first queue of the next page, if there is one.
	Next string
}

func (h *Handler) queuesPage(c *call) (v queuesView, err error) {
	names, err := h.admin.Queues(c.r.Context())
	first, _ := slices.BinarySearch(names, c.query.Get("from"))
	if names = names[first:]; len(names) > queuesAPage {
		names, v.Next = names[:queuesAPage], names[queuesAPage]
	}
	v.Rows = h.survey(c.r.Context(), names)
	return v, err
}

type settingsView struct {
	admin.Overview
	Plans map[string]tenant.Policy
}

func (h *Handler) settingsPage(c *call) (v settingsView, err error) {
	if v.Overview, err = h.overview(c); err == nil {
		v.Plans, err = c.queue.Plans(c.r.Context())
	}
	return v, err
}

// column is a heading that sorts the tenants.
type column struct {
	Order admin.Order
	Label string
}

type tenantsView struct {
	admin.Tenants
	By      admin.Order
	Columns []column
}

func tenantsPage(c *call) (v tenantsView, err error) {
	if v.By = c.query.order(); c.query.err != nil {
		return v, c.query.err
	}
	v.Columns = []column{
		{admin.ByBacklog, "Backlog"}, {admin.ByWait, "Oldest wait"}, {admin.ByRunning, "Running"},
		{admin.ByFailures, "Recent failures"}, {admin.ByDead, "Dead"}, {admin.ByWork, "Worker time"},
	}
	v.Tenants, err = c.queue.Tenants(c.r.Context(), v.By, tenantsAPage)
	return v, err
}

// jobsView is a page of the jobs that match a filter.
type jobsView struct {
	admin.Listing
	Filter url.Values
	States []admin.State
	// Count is of all that match. It is negative where counting would take a scan, or wait for a silent shard.
	Count int64
	// Later says that this is not the first page.
	Later  bool
	Groups admin.ErrorGroups
}

func (h *Handler) jobsPage(c *call) (v jobsView, err error) {
	v = jobsView{
		Filter: c.query.only(filterParams), Count: -1, Later: c.query.given("cursor"),
		States: []admin.State{admin.Waiting, admin.Blocked, admin.Scheduled, admin.Running, admin.Dead},
	}
	c.query.Del("payloads") // A list has no place for them.
	if v.Listing, err = h.listJobs(c); err == nil && len(v.Missing) == 0 && len(v.Filter) == len(c.query.only("state tenant")) {
		v.Count, err = c.queue.Count(c.r.Context(), c.query.filter())
	}
	return v, err
}

func (h *Handler) deadPage(c *call) (v jobsView, err error) {
	c.query.Set("state", string(admin.Dead))
	var groups admin.ErrorGroups
	var grouping errgroup.Group
	if filter := c.query.filter(); !c.query.given("cursor") {
		grouping.Go(func() (err error) {
			groups, err = c.queue.ErrorGroups(c.r.Context(), filter, 0)
			return err
		})
	}
	v, err = h.jobsPage(c)
	err = cmp.Or(err, grouping.Wait())
	v.Groups = groups
	return v, err
}

// InGroup returns the filter, narrowed to one group of errors.
func (v jobsView) InGroup(pattern string) url.Values {
	narrowed := url.Values{"error_group": {spell(pattern)}}
	for name, values := range v.Filter {
		if !narrowed.Has(name) {
			narrowed[name] = values
		}
	}
	return narrowed
}

type jobView struct {
	admin.JobDetail
	Revealed bool
}

func (h *Handler) jobPage(c *call) (v jobView, err error) {
	v.JobDetail, err = h.oneJob(c)
	v.Revealed = c.query.flag("payloads")
	return v, err
}

// Exists says that the job has not ended.
func (v jobView) Exists() bool {
	return v.Explanation.Reason != admin.ReasonEnded
}
