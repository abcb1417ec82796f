package jobfile

import (
	"cmp"
	"io"
	"strconv"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

const maxPolicyLine = 64 << 10

type policyLine struct {
	fairshard.TenantPolicy
	named bool
}

var policyFields = []field[policyLine]{
	{"tenant", true, func(p *policyLine, v value) error { p.named = true; return v.text(&p.Tenant) }},
	{"weight", false, func(p *policyLine, v value) error { return wholeNumber(v, &p.Weight) }},
	{"max_concurrency", false, func(p *policyLine, v value) error { return wholeNumber(v.limit(), &p.MaxConcurrency) }},
	{"rate", false, func(p *policyLine, v value) (err error) { p.Rate, err = v.limit().number(); return err }},
	{"burst", false, func(p *policyLine, v value) error { return wholeNumber(v, &p.Burst) }},
	{"max_backlog", false, func(p *policyLine, v value) error { return wholeNumber(v.limit(), &p.MaxBacklog) }},
	{"spread", false, setSpread},
	{"plan", false, func(p *policyLine, v value) error { return v.text(&p.Plan) }},
}

// limit turns "unlimited" into the number for it.
func (v value) limit() value {
	if string(v.Value) == `"unlimited"` {
		v.Value = strconv.AppendInt(nil, tenant.Unlimited, 10)
	}
	return v
}

func setSpread(p *policyLine, v value) error {
	if p.Spread = v.Kind() == 't'; !p.Spread && v.Kind() != 'f' {
		return v.want("true or false, without quotes")
	}
	return nil
}

// ReadPolicies reads lines such as {"tenant":"acme","weight":3,"plan":"pro"}, for [fairshard.Queue.SetPolicies]. The
// fields are those of [tenant.Policy], and a limit may be "unlimited". Each line must name a tenant that no other
// does. The error is a [*LineError].
func ReadPolicies(r io.Reader) (map[string]tenant.Policy, error) {
	policies, lines := map[string]tenant.Policy{}, map[string]int{}
	var p parser
	var bad error
	err := splitLines(r, maxPolicyLine, func(e element) bool {
		var line policyLine
		err := parseObject(&p, e.text, policyFields, &line)
		switch {
		case err != nil:
		case !line.named:
			err = invalid(`it names no tenant; for tenantless jobs write "tenant":""`)
		case lines[line.Tenant] > 0:
			err = invalid("tenant %.64q is on line %d too", line.Tenant, lines[line.Tenant])
		default:
			err = cmp.Or(tenant.CheckName(line.Tenant), line.Check())
		}
		if err != nil {
			bad = &LineError{e.line, err}
		}
		policies[line.Tenant], lines[line.Tenant] = line.Policy, e.line
		return err == nil
	})
	if err = cmp.Or(bad, err); err != nil {
		return nil, err
	}
	return policies, nil
}

// WritePolicy writes one line that [ReadPolicies] reads.
func WritePolicy(w io.Writer, p fairshard.TenantPolicy) error {
	o := object("{")
	if o.text("tenant", p.Tenant); p.Tenant == "" {
		o.member("tenant", `""`)
	}
	o.number("weight", int64(p.Weight))
	o.number("max_concurrency", int64(p.MaxConcurrency))
	if p.Rate != 0 {
		o.member("rate", strconv.FormatFloat(p.Rate, 'f', -1, 64))
	}
	o.number("burst", int64(p.Burst))
	o.number("max_backlog", p.MaxBacklog)
	if p.Spread {
		o.member("spread", "true")
	}
	o.text("plan", p.Plan)
	_, err := w.Write(append(o, '}', '\n'))
	return err
}
