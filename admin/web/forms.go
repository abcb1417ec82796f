package web

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/tenant"
)

const unlimited = "unlimited"

// action is a repair as the dashboard makes it.
type action struct {
	Name string
	do   repair
	// Verb and Effect word the page that asks for confirmation. With no Verb there is none.
	Verb, Effect string
	// Whole names what is deleted along with the jobs, if anything is.
	Whole string
	// then is the page to go to afterwards, and notice what to say there.
	then, notice string
}

func (h *Handler) actions() []action {
	return []action{
		{Name: "run", do: runJob, then: "job", notice: "released"},
		{Name: "cancel", do: cancelJob, Verb: "Cancel", then: "jobs", notice: "cancelled",
			Effect: "It will not run again. If it is running, its handler is told to stop."},
		{Name: "redrive", do: redrive, Verb: "Run", then: "jobs", notice: "released",
			Effect: "They will wait their turn behind their tenants' other jobs."},
		{Name: "delete", do: deleteJobs, Verb: "Delete", then: "jobs", notice: "deleted",
			Effect: "Any that are running are cancelled. This cannot be undone."},
		{Name: "delete-tenant", do: deleteTenant, Verb: "Delete", Whole: "tenant", then: "tenants", notice: "deleted",
			Effect: "Its results, batches, schedules, policy and pause go too. This cannot be undone."},
		{Name: "delete-queue", do: h.deleteQueue, Verb: "Delete", Whole: "queue", then: "../../", notice: "deleted",
			Effect: "All its tenants, plans and schedules go too. Stop its producers and consumers first. This cannot be undone."},
	}
}

// confirmation is the result of an action's dry run.
type confirmation struct {
	action
	Matched int64
	Filter  url.Values
	// Counted is when, in Unix microseconds.
	Counted int64
	Back    string
}

func (a action) confirm(c *call) (confirmation, error) {
	outcome, err := a.do(c, admin.Run{DryRun: true})
	return confirmation{a, outcome.Matched, c.query.only(filterParams), time.Now().UnixMicro(), a.destination(c, url.Values{})}, err
}

// destination is where the action leads, with the filter that it was given if that page can use it.
func (a action) destination(c *call, query url.Values) string {
	page := a.then
	if a.Whole == "" {
		for name, values := range c.query.only(filterParams) {
			if name != "id" || page == "job" {
				query[name] = values
			}
		}
		if query.Get("state") == string(admin.Dead) {
			page = "dead"
			query.Del("error_group") // That group is now empty.
		}
	}
	return page + "?" + query.Encode()
}

func perform(a action) func(*call) error {
	return form(func(c *call) error {
		if a.Verb != "" && !c.query.given("counted") {
			return invalid("this was not confirmed")
		}
		if a.Whole == "queue" && c.query.text("name") != c.queue.Name() {
			return invalid("the name typed is not %s, so nothing was deleted", c.queue.Name())
		}
		outcome, err := progressed(a.do(c, admin.Run{}))
		if err != nil {
			return err
		}
		return seeOther(c, a.destination(c, url.Values{"done": {a.notice}, "jobs": {fmt.Sprint(outcome.Changed)}}))
	})
}

// change serves a form that sets something, and then shows the named page.
func change(write func(*call) error, then, notice string) func(*call) error {
	return form(func(c *call) error {
		if err := write(c); err != nil {
			return err
		}
		query := c.query.only("tenant")
		if notice != "" {
			query.Set("done", notice)
		}
		return seeOther(c, strings.TrimSuffix("./"+then+"?"+query.Encode(), "?"))
	})
}

// form adds a form's fields to the query. Names travel in the URL, because browsers rewrite line ends in fields.
func form(serve func(*call) error) func(*call) error {
	return func(c *call) error {
		body, err := c.body(maxSmallBody)
		if err != nil {
			return err
		}
		if c.query.Values, err = url.ParseQuery(c.r.URL.RawQuery + "&" + string(body)); err != nil {
			return invalid("the form: %v", err)
		}
		return serve(c)
	}
}

// notice words what the last form did. It takes no text from the URL, which anyone may have written.
func notice(query *params) string {
	jobs, _ := strconv.ParseInt(query.Get("jobs"), 10, 64)
	switch done := query.Get("done"); done {
	case "saved":
		return "Saved."
	case "released":
		return numeral.Counted(jobs, "job") + " made ready to run."
	case "deleted", "cancelled":
		return numeral.Counted(jobs, "job") + " " + done + "."
	}
	return ""
}

// limitText writes a policy's field as its form takes it.
func limitText(value any) string {
	switch text := fmt.Sprint(value); text {
	case "0":
		return ""
	case fmt.Sprint(tenant.Unlimited):
		return unlimited
	default:
		return text
	}
}

// limit reads a policy's field that may be lifted.
func limit[T int | float64](p *params, name string, parse func(string) (T, error)) T {
	if strings.EqualFold(p.text(name), unlimited) {
		return tenant.Unlimited
	}
	return parsed(p, name, `a number with no separators, "unlimited", or blank`, parse)
}

// retentionView asks to confirm a maximum age for dead letters. Older is how many are past it already.
type retentionView struct {
	Age   time.Duration
	Older int64
}

func retentionPage(c *call) (v retentionView, err error) {
	if v.Age = c.query.duration(c.query.required("dead_max_age")); c.query.err != nil || v.Age == 0 {
		return v, c.query.err
	}
	v.Older, err = c.queue.Count(c.r.Context(), admin.Filter{State: admin.Dead, OlderThan: v.Age})
	return v, err
}

func submitRetention(c *call) error {
	if !c.query.flag("confirmed") {
		return invalid("this was not confirmed")
	}
	return setRetention(c)
}

func submitPolicy(c *call) error {
	p := &c.query
	name := p.tenant()
	policy := tenant.Policy{
		Weight: p.number("weight"), Burst: p.number("burst"), Spread: p.flag("spread"), Plan: p.text("plan"),
		MaxConcurrency: limit(p, "max_concurrency", strconv.Atoi), MaxBacklog: int64(limit(p, "max_backlog", strconv.Atoi)),
		Rate: limit(p, "rate", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }),
	}
	if p.err != nil {
		return p.err
	}
	return c.queue.SetPolicy(c.r.Context(), name, policy)
}
