package web

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/admin"
)

// Groups of query parameters.
const (
	filterParams = "state tenant kind key error error_group older_than newer_than id"
	jobParams    = "id tenant caller_id"
)

// params reads a query or a form. Its first error stays in err, for the caller to check before it acts.
type params struct {
	url.Values
	// spelled says that the values come from a page, where names are as [spell] writes them and a blank is nothing.
	spelled bool
	err     error
}

func (p *params) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *params) given(name string) bool {
	return p.Has(name) && (!p.spelled || strings.TrimSpace(p.Get(name)) != "")
}

func (p *params) text(name string) string {
	if p.spelled {
		return unspell(p.Get(name))
	}
	return p.Get(name)
}

// parsed returns the named value, or the zero value if there is none.
func parsed[T any](p *params, name, want string, parse func(string) (T, error)) (value T) {
	if p.given(name) {
		var err error
		if value, err = parse(p.text(name)); err != nil {
			p.check(invalid("%s is %.64q; it must be %s", name, p.Get(name), want))
		}
	}
	return value
}

func (p *params) flag(name string) bool { return parsed(p, name, "true or false", strconv.ParseBool) }

func (p *params) number(name string) int { return parsed(p, name, "a whole number", strconv.Atoi) }

func (p *params) duration(name string) time.Duration {
	d := parsed(p, name, "a length of time, such as 90s, 15m or 48h", time.ParseDuration)
	if d < 0 {
		p.check(invalid("%s is %v; it cannot be negative", name, d))
	}
	return d
}

// required checks that a parameter is there, and returns its name.
func (p *params) required(name string) string {
	if !p.given(name) {
		p.check(invalid("the parameter %s is missing", name))
	}
	return name
}

func (p *params) tenant() string { return p.text(p.required("tenant")) }

func (p *params) order() admin.Order {
	if !p.given("by") {
		return admin.ByBacklog
	}
	order, err := admin.ParseOrder(p.text("by"))
	p.check(err)
	return order
}

// pauseEnd is the zero time for a pause that lasts until a resume. now is by Redis's clock.
func (p *params) pauseEnd(now time.Time) time.Time {
	if !p.given("for") {
		return time.Time{}
	}
	return now.Add(p.duration("for"))
}

func (p *params) job() admin.JobRef {
	if p.given("id") == p.given("caller_id") {
		p.check(invalid("name the job by id, or by tenant and caller_id"))
	}
	return admin.JobRef{ID: p.text("id"), Tenant: p.text("tenant"), CallerID: p.text("caller_id")}
}

func (p *params) filter() admin.Filter {
	state, err := admin.ParseState(p.text("state"))
	p.check(err)
	f := admin.Filter{
		State: state, Kind: p.text("kind"), Key: p.text("key"), Error: p.text("error"), ErrorGroup: p.text("error_group"),
		OlderThan: p.duration("older_than"), NewerThan: p.duration("newer_than"), IDs: p.Values["id"],
	}
	if p.given("tenant") {
		f.Tenant = new(p.text("tenant"))
	}
	return f
}

// only returns those of the named parameters that are given.
func (p *params) only(names string) url.Values {
	kept := url.Values{}
	for name := range strings.FieldsSeq(names) {
		if p.given(name) {
			kept[name] = p.Values[name]
		}
	}
	return kept
}
