package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// pick shrinks towards the first value.
func pick[T any](t *rapid.T, label string, values ...T) T {
	if len(values) == 0 {
		t.Skip("there is no " + label)
	}
	return values[rapid.IntRange(0, len(values)-1).Draw(t, label)]
}

func rarely(t *rapid.T, label string) bool {
	return pick(t, label, false, false, false, false, false, true)
}

// operations returns what may happen in this run. Each run leaves some out, so that the rest go further.
func (r *run) operations(t *rapid.T) map[string]func(*rapid.T) {
	operations := map[string]func(*rapid.T){"": func(*rapid.T) { r.audit() }}
	add := func(name string, weight int, do func(*rapid.T)) {
		for i := range weight {
			operations[fmt.Sprint(name, i)] = do
		}
	}
	add("enqueue", 4, r.drawEnqueue)
	add("exchange", 8, r.drawExchange)
	add("wait", 2, func(t *rapid.T) { r.wait(pick(t, "ticks", 1, 1, 2, 3, 9)) })
	add("look up", 2, r.drawLookup)
	optional := func(name string, weight int, do func(*rapid.T)) {
		if pick(t, "with "+name, false, true, true) {
			add(name, weight, do)
		}
	}
	optional("act", 3, r.drawAct)
	optional("note", 2, r.drawNote)
	optional("push", 1, func(t *rapid.T) { r.push(pick(t, "count", 1, 3)) })
	optional("wake", 1, r.drawWake)
	optional("crash", 1, func(t *rapid.T) { r.consumers[pick(t, "consumer", 0, 1)] = r.newConsumer() })
	optional("outwait", 1, func(*rapid.T) { r.outwait(r.consumers[0]) })
	optional("policy", 2, r.drawPolicy)
	optional("plan", 1, r.drawPlan)
	optional("pause", 1, r.drawPause)
	optional("dead age", 1, func(t *rapid.T) {
		r.deadAge = pick(t, "age", 0, 2, 12)
		r.must(r.shard.SetDeadMaxAge(r.ctx, span(r.deadAge)))
	})
	optional("batch", 2, r.drawBatch)
	return operations
}

func (r *run) limitOperations() map[string]func(*rapid.T) {
	enqueue := func(t *rapid.T) {
		name := pick(t, "tenant", tenantNames[:2]...)
		for range pick(t, "jobs", 1, 1, maxBurst) {
			r.send([]*job{r.newJob(name)}, shard.Pinned, false)
		}
	}
	work := func(*rapid.T) { r.work(r.consumers[0]) }
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { r.audit() }, "enqueue": enqueue, "enqueue again": enqueue, "work": work, "work again": work,
		"exchange": r.drawExchange, "wait": func(*rapid.T) { r.wait(1) },
		"control": func(t *rapid.T) { pick(t, "control", r.drawPlan, r.drawPlan, r.drawPolicy, r.drawPause)(t) },
	}
}

func (r *run) drawEnqueue(t *rapid.T) {
	jobs := make([]*job, pick(t, "jobs", 1, 2, 5, 9))
	plain, name := rarely(t, "plain"), pick(t, "tenant", tenantNames...)
	for i := range jobs {
		if rarely(t, "another tenant") {
			name = pick(t, "tenant", tenantNames...)
		}
		if jobs[i] = r.newJob(name); !plain {
			r.drawFeatures(t, jobs[i])
		}
	}
	r.send(jobs, pick(t, "route", shard.Pinned, shard.Pinned, shard.Pinned, shard.ToHome, shard.ToAny), rarely(t, "lost"))
}

func (r *run) drawFeatures(t *rapid.T, j *job) {
	// Windows end between ticks, because the keys that keep them also age in real time.
	window := func(label string) time.Duration { return pick(t, label, 0, 0, span(2)+tick/2, span(20)+tick/2) }
	j.record.Priority, j.record.Key = pick(t, "priority", 0, 0, 1, -1), pick(t, "key", "", "", "k", "1:k")
	j.due += pick(t, "delay", 0, 0, 0, 1, 2, 5, -1)
	if j.record.CallerID = pick(t, "ID", "", "", "", "i", "1:i", "j"); j.record.CallerID != "" {
		j.record.DedupeFor = window("dedupe")
	}
	if j.record.KeepResult = window("keep"); rarely(t, "large") {
		j.record.Kind, j.record.Payload = "large", append(j.record.Payload, strings.Repeat("x", 3000)...)
	}
	if len(r.batches) > 0 && pick(t, "in a batch", false, true) {
		j.batch = pick(t, "batch", r.batches[max(0, len(r.batches)-2):]...)
		if j.record.Batch = j.batch.id; !rarely(t, "stranger") {
			j.record.Tenant = j.batch.tenant
		}
	}
}

func (r *run) drawExchange(t *rapid.T) {
	c := pick(t, "consumer", r.consumers...)
	k := call{request: offer(pick(t, "room", shard.Worker, 3*shard.Worker, plenty, 0, shard.Worker/2)), lost: rarely(t, "lost")}
	k.request.Grant = tenant.Grant{
		Advance: pick[tenant.Virtual](t, "advance", 0, 20_000), Reach: pick(t, "reach", tenant.Unbounded, tenant.Unbounded, tenant.Unbounded, 0),
		CatchingUp: rarely(t, "catching up"), Uncontested: rarely(t, "uncontested"),
	}
	if name := pick(t, "tenant", tenantNames...); rarely(t, "headroom") {
		k.request.Headroom, k.request.Held = 2, map[string]int{name: pick(t, "held", 1, 2)}
	} else if rarely(t, "overrun") {
		k.request.Overruns, k.request.Parts = map[string]shard.Overrun{name: {Cost: time.Second, Age: time.Second}}, map[string]int{name: 2}
	}
	if len(c.settled) > 0 && rarely(t, "resend") {
		k.reports = append(k.reports, pick(t, "report", c.settled...))
	}
	for _, h := range c.held {
		switch pick(t, "step", "settle", "settle", "renew", "neglect") {
		case "settle":
			k.reports = append(k.reports, drawReport(t, h))
		case "renew":
			k.renewals = append(k.renewals, h)
		}
	}
	r.exchange(c, k)
}

func drawReport(t *rapid.T, h *holding) report {
	p := h.verdicts("succeed")
	p.took = pick(t, "took", 10*time.Microsecond, 10*time.Microsecond, 10*time.Microsecond, 50*time.Millisecond)
	for i := range p.verdicts {
		p.verdicts[i] = verdict{
			kind:  pick(t, "verdict", "succeed", "succeed", "retry", "return", "bury", "snooze", "drop", "defer"),
			delay: pick(t, "delay", 0, 1, 3), text: pick(t, "text", "", "two words \xff"),
		}
	}
	if len(p.verdicts) > 1 && pick(t, "keep", false, true) {
		p.verdicts[rapid.IntRange(0, len(p.verdicts)-1).Draw(t, "kept")].kind = "keep"
	}
	return p
}

func (r *run) drawJob(t *rapid.T) *job {
	if jobs := r.in(pick(t, "state", shard.Waiting, shard.Blocked, shard.Scheduled, shard.Running, shard.Dead, "")); jobs != nil {
		return pick(t, "job", jobs...)
	}
	return pick(t, "job", r.jobs...)
}

func (r *run) drawAct(t *rapid.T) {
	jobs := make([]*job, pick(t, "jobs", 1, 2, 6))
	for i := range jobs {
		jobs[i] = r.drawJob(t)
	}
	r.act(pick(t, "action", "cancel", "run"), jobs, pick(t, "only", "", "", "", shard.Dead, shard.Waiting))
}

func (r *run) drawLookup(t *rapid.T) {
	j := r.drawJob(t)
	r.lookUp(shard.Selector{Ref: j.ref}, j)
	// An ID that an earlier job also had may still name that one's result.
	id := scope{j.record.Tenant, j.record.CallerID}
	if latest := r.ids[id]; latest != nil && (!latest.gone || r.within(latest, latest.record.KeepResult)) {
		r.lookUp(shard.Selector{Tenant: id.tenant, CallerID: id.label}, latest)
	}
	controls, err := r.store.Controls(r.ctx, j.record.Tenant)
	r.must(err)
	a := r.accounts[j.record.Tenant]
	if controls.Policy != a.policy || controls.Pause.Paused != (a.pause > r.now) || controls.QueuePause.Paused != (r.pause > r.now) {
		r.Fatalf("%q has the controls %+v, not %+v", j.record.Tenant, controls, *a)
	}
}

func (r *run) drawNote(t *rapid.T) {
	h := pick(t, "claim", slices.Concat(r.consumers[0].held, r.consumers[1].held)...)
	r.note(h, rapid.IntRange(0, h.entry.Len()-1).Draw(t, "job"), pick(t, "progress", "", "half", "nearly"))
}

// note reports a job's progress, or if that is "", puts it on trial.
func (r *run) note(h *holding, i int, progress string) {
	var noted bool
	var err error
	if progress == "" {
		noted, err = r.shard.PutOnTrial(r.ctx, h.entry, h.entry.Ref(i))
	} else {
		noted, err = r.shard.SetProgress(r.ctx, h.entry, h.entry.Ref(i), progress)
	}
	r.must(err)
	switch j := h.claim.jobs[i]; {
	case noted != r.live(h):
		r.Fatalf("a note on %s was taken: %t, and its claim is live: %t", j.ref, noted, r.live(h))
	case noted && progress == "":
		j.trial = true
	case noted:
		j.progress, h.progressed[i] = progress, true
	}
}

// drawWake is a consumer's BLMOVE, after which it may be a while before it, or another, calls.
func (r *run) drawWake(t *rapid.T) {
	if r.server.rdb.LLen(r.ctx, r.shard.Keys().Ready).Val() == 0 {
		t.Skip("it would block")
	}
	var err error
	r.awake, err = r.shard.Wait(r.ctx, time.Second)
	r.must(err)
}

func drawLimits(t *rapid.T) tenant.Policy {
	return tenant.Policy{
		Weight:         pick(t, "weight", 0, 1, tenant.MaxWeight),
		MaxConcurrency: pick(t, "concurrency", 0, 0, 1, 3, tenant.Unlimited),
		Rate:           pick(t, "rate", 0, 0, 1/tick.Seconds(), tenant.Unlimited),
		Burst:          pick(t, "burst", 0, 1, maxBurst),
		MaxBacklog:     pick[int64](t, "backlog", 0, 0, 2, 8, tenant.Unlimited),
	}
}

func (r *run) drawPolicy(t *rapid.T) {
	policy := drawLimits(t)
	policy.Plan, policy.Spread = pick(t, "plan", "", "", "pro"), rarely(t, "spread")
	r.server.loseNext.Store(rarely(t, "lost"))
	r.setPolicy(pick(t, "tenant", tenantNames...), pick(t, "policy", policy, policy, policy, tenant.Policy{}))
}

func (r *run) drawPlan(t *rapid.T) {
	name, plan := pick(t, "name", "", "pro"), drawLimits(t)
	if rarely(t, "delete") {
		r.deletePlan(name)
		return
	}
	r.setPlan(name, plan)
}

func (r *run) drawPause(t *rapid.T) {
	if end := pick(t, "end", 0, r.now+1, r.now+4, forever); rarely(t, "queue") || r.pause > r.now {
		r.pauseQueue(end)
	} else {
		r.pauseTenant(pick(t, "tenant", tenantNames...), end)
	}
}
