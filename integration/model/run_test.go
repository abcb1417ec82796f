package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// Joined to keys and IDs without care, some of these would collide.
var tenantNames = []string{"a", "a:1", "", "\xff {b}\n"}

func TestMain(m *testing.M) {
	// The command line is parsed later, and overrides these.
	for name, value := range map[string]string{"seed": "1", "checks": "80", "steps": "80", "nofailfile": "true", "shrinktime": "10s"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// run is one history of a shard and its model.
type run struct {
	rapid.TB
	*model
	ctx    context.Context
	server *server
	seen   map[string]int

	store     *shard.Store
	shard     *shard.Shard
	producer  *shard.Producer
	consumers []*consumer
	byRef     map[shard.Ref]*job
	made      int

	// awake says that some consumer is about to call. Otherwise they sleep until a bell or, unless it is zero, alarm.
	awake bool
	alarm time.Time
}

func newRun(ctx context.Context, t rapid.TB, s *server, seen map[string]int) *run {
	r := &run{TB: t, model: newModel(), ctx: ctx, server: s, seen: seen, byRef: map[shard.Ref]*job{}}
	s.loseNext.Store(false)
	r.must(s.rdb.FlushAll(ctx).Err())
	r.wait(0)
	var err error
	r.store, err = shard.Open(ctx, s.client, shard.Config{Prefix: shard.DefaultPrefix, Queue: "model", Shards: 1, Create: true, Confirm: cluster.ConfirmLive})
	r.must(err)
	r.shard = r.store.Shards()[0]
	r.producer, r.consumers = r.shard.NewProducer(), []*consumer{r.newConsumer(), r.newConsumer()}
	return r
}

func (r *run) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *run) see(event string) { r.seen[event]++ }

func (r *run) wait(ticks int) {
	r.passTime(ticks)
	r.must(passTime.Run(r.ctx, r.server.rdb, []string{clockKey}, at(r.now).Unix(), span(ticks).Milliseconds()).Err())
}

func (r *run) newJob(name string) *job {
	r.made++
	return &job{record: shard.Record{Tenant: name, Payload: fmt.Appendf(nil, "job %d \x00\xff", r.made), Enqueued: at(r.now)}, due: r.now}
}

// learnRefs names the jobs that the shard has made by itself.
func (r *run) learnRefs(d dump) {
	nameless := slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return j.ref != "" })
	if len(nameless) == 0 {
		return
	}
	for _, ref := range r.strangers(d) {
		found, err := r.shard.Lookup(r.ctx, shard.Selector{Ref: ref})
		r.must(err)
		for _, j := range nameless {
			if string(j.record.Payload) == string(found.Record.Payload) {
				j.ref, r.byRef[ref] = ref, j
			}
		}
	}
}

// send enqueues the jobs in one call. Those with an odd due time name it, and the others give a delay.
func (r *run) send(jobs []*job, route shard.Route, lost bool) {
	items := make([]*shard.Item, len(jobs))
	for i, j := range jobs {
		record, delay, runAt := j.record, span(j.due-r.now), time.Time{}
		if delay < 0 || delay > 0 && j.due%2 == 1 {
			delay, runAt = 0, at(j.due)
		}
		item := shard.NewItem(&record, delay, runAt)
		item.Route, items[i] = route, &item
	}
	r.server.loseNext.Store(lost)
	r.must(r.producer.Enqueue(r.ctx, items))

	for i, j := range jobs {
		var holder *job
		refusal := shard.ErrMisrouted
		if route == shard.Pinned || (route == shard.ToAny) == r.limits(j.record.Tenant).Spread {
			holder, refusal = r.enqueue(j)
		}
		_, ref, _ := shard.ParseJobID(items[i].ID)
		switch {
		case !errors.Is(items[i].Err, refusal) || items[i].Duplicate != (holder != nil) || holder != nil && holder.ref != ref:
			r.Fatalf("job %d has ID %q, duplicate: %t, error %v; want duplicate: %t, error %v", i, items[i].ID, items[i].Duplicate, items[i].Err, holder != nil, refusal)
		case refusal != nil:
			r.see(refusal.Error())
		case holder != nil:
			r.see("duplicate")
		default:
			j.ref, r.byRef[ref] = ref, j
		}
	}
}

func (r *run) push(count int) {
	for range count {
		j := r.newJob("")
		r.must(r.server.rdb.LPush(r.ctx, r.shard.Keys().Ready, j.record.Payload).Err())
		r.pushed = append(r.pushed, j)
	}
}

func (r *run) act(action string, jobs []*job, only shard.State) {
	do, follow := r.shard.Cancel, r.cancel
	if action == "run" {
		do, follow = r.shard.RunNow, r.runNow
	}
	var states []shard.State
	if len(jobs) == 1 && only == "" {
		states = append(states, r.actOnceDespiteALostReply(action, jobs[0]))
	} else {
		var err error
		states, err = do(r.ctx, refsOf(jobs), only)
		r.must(err)
	}
	for i, j := range jobs {
		var want shard.State
		if !j.gone && (only == "" || only == j.state) {
			want = j.state
			r.see(action + " " + string(want))
			follow(j)
		}
		if states[i] != want {
			r.Fatalf("%s found %s %q, not %q", action, j.ref, states[i], want)
		}
	}
	r.finishBatches()
	r.learnRefs(r.dump())
}

func (r *run) actOnceDespiteALostReply(action string, j *job) shard.State {
	do := r.shard.CancelOne
	if action == "run" {
		do = r.shard.RunOneNow
	}
	r.server.loseNext.Store(true)
	state, err := do(r.ctx, j.ref)
	if !errors.Is(err, shard.ErrNoJob) {
		r.must(err)
	}
	return state
}

func (r *run) lookUp(selector shard.Selector, j *job) {
	found, err := r.shard.Lookup(r.ctx, selector)
	if j == nil || j.gone && !r.within(j, j.record.KeepResult) {
		if !errors.Is(err, shard.ErrNoJob) {
			r.Fatalf("looking up %+v gave %+v and %v, not ErrNoJob", selector, found, err)
		}
		return
	}
	r.must(err)
	want := shard.Found{Ref: j.ref, State: j.state, Progress: j.progress}
	switch {
	case j.gone:
		r.see("result")
		want.Progress, want.Result, want.At, want.Record.Tenant = "", j.outcome, at(j.ended), j.record.Tenant
	case j.state == shard.Dead:
		want.At = at(j.ended)
	case j.state == shard.Scheduled:
		want.At = at(j.due)
	case j.state == shard.Blocked:
		want.Ahead = slices.Index(r.lines[j.key()], j)
	case j.state == shard.Running:
		want.Consumer = found.Consumer // unless its consumer knows of the claim
		for _, c := range r.consumers {
			if slices.ContainsFunc(c.held, func(h *holding) bool { return r.live(h) && slices.Contains(h.claim.jobs, j) }) {
				want.Consumer = c.id
			}
		}
	}
	if strings.Contains(found.Result, poisoned) {
		found.Result = poisoned
	}
	if !j.gone {
		r.checkRecord(j, found.Ref, found.Record)
		found.Record = shard.Record{}
	}
	r.agree(facts{fmt.Sprintf("%+v", found)}, facts{fmt.Sprintf("%+v", want)})
}

func (r *run) setPolicy(name string, policy tenant.Policy) {
	var want error
	if _, exists := r.plans[policy.Plan]; policy.Plan != "" && !exists {
		want = shard.ErrNoPlan
	} else {
		r.reconfigure(func() { r.accounts[name].policy = policy })
	}
	if err := r.store.SetPolicies(r.ctx, map[string]tenant.Policy{name: policy}); !errors.Is(err, want) {
		r.Fatalf("setting a policy gave %v, not %v", err, want)
	}
}

func (r *run) setPlan(name string, plan tenant.Policy) {
	r.reconfigure(func() { r.plans[name] = plan })
	r.must(r.store.SetPlan(r.ctx, name, plan))
}

func (r *run) deletePlan(name string) {
	var want error
	for _, a := range r.accounts {
		if name != "" && a.policy.Plan == name {
			want = shard.ErrPlanInUse
		}
	}
	if want == nil {
		r.reconfigure(func() { delete(r.plans, name) })
	}
	if err := r.store.DeletePlan(r.ctx, name); !errors.Is(err, want) {
		r.Fatalf("deleting a plan gave %v, not %v", err, want)
	}
}

func pauseUntil(end int) shard.Pause {
	switch end {
	case 0:
		return shard.Pause{}
	case forever:
		return shard.Pause{Paused: true}
	}
	return shard.Pause{Paused: true, Until: at(end)}
}

func (r *run) pauseTenant(name string, end int) {
	r.accounts[name].pause = end
	r.must(r.store.SetTenantPause(r.ctx, pauseUntil(end), name))
}

func (r *run) pauseQueue(end int) {
	r.pause = end
	r.must(r.store.SetPause(r.ctx, pauseUntil(end)))
}

func offer(room int) shard.Request {
	return shard.Request{Room: room, Horizon: time.Millisecond, Grant: tenant.Grant{Reach: tenant.Unbounded}}
}

// work has a consumer finish all that it holds, and claim all that it may.
func (r *run) work(c *consumer) {
	k := call{request: offer(plenty)}
	for _, h := range c.held {
		k.reports = append(k.reports, h.verdicts("succeed"))
	}
	r.exchange(c, k)
}

// outwait has a consumer keep visiting until the claims that are not renewed must have been recovered.
func (r *run) outwait(c *consumer) {
	old := r.claimsInOrder()
	r.wait(lease)
	for round := range 3 {
		r.wait(min(round, 1) * lease / 2)
		for range 2 + len(old)/200 {
			r.exchange(c, call{})
		}
	}
	for _, each := range old {
		if r.claims[each.order] == each {
			r.Fatalf("claim %d expired at tick %d, and is still there at %d", each.order, each.expiry, r.now)
		}
	}
}

// drain lifts the controls, ends every job, and lets time pass. Then nothing may be left.
func (r *run) drain() {
	for _, name := range tenantNames {
		if r.setPolicy(name, tenant.Policy{}); r.accounts[name].pause == forever {
			r.pauseTenant(name, 0)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.plans)) {
		r.deletePlan(name)
	}
	r.pauseQueue(0)
	for _, b := range r.batches {
		r.seal(b)
	}
	c := r.newConsumer()
	r.outwait(c)
	for len(r.pushed)+len(r.in(shard.Waiting, shard.Blocked, shard.Scheduled, shard.Running, shard.Dead)) > 0 {
		if dead := r.in(shard.Dead); dead != nil {
			r.act("cancel", dead, shard.Dead)
		}
		r.work(c)
		r.audit()
		r.wait(1)
	}
	r.wait(20_000)
	r.batches = nil // They expire.
	r.must(r.store.Tend(r.ctx))
	r.exchange(c, call{})
	r.audit()
	r.auditEmpty()
}

func TestShardBehavesLikeTheModel(t *testing.T) {
	s, seen := newServer(t, smallBounds), map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		r := newRun(t.Context(), t, s, seen)
		if rapid.Bool().Draw(t, "near rebase") {
			r.nearRebase()
		}
		t.Repeat(r.operations(t))
		r.drain()
	})
	t.Log(seen)
	const events = "revoked,fenced,kept,swept,adopted,held back,duplicate,result,backlog is at its limit,the tenant's placement has changed," +
		"cancel waiting,cancel blocked,cancel scheduled,cancel running,cancel dead,run blocked,run scheduled,run dead,batch finished,expired"
	for event := range strings.SplitSeq(events, ",") {
		if seen[event] == 0 {
			t.Errorf("no run came to %q", event)
		}
	}
}

// Among all the operations, a tenant is seldom at a limit when that changes, or when its last job ends.
func TestLimitsBehaveLikeTheModel(t *testing.T) {
	s := newServer(t, nil)
	rapid.Check(t, func(t *rapid.T) {
		r := newRun(t.Context(), t, s, map[string]int{})
		r.setPlan("", tenant.Policy{MaxConcurrency: pick(t, "concurrency", 0, 2), Rate: 1 / tick.Seconds(), Burst: pick(t, "burst", maxBurst, 1)})
		t.Repeat(r.limitOperations())
		r.drain()
	})
}

// Random runs are too short to reach the real bounds of a lane's segment, the processing list, or a chore's step.
func TestShardBehavesLikeTheModelPastItsBounds(t *testing.T) {
	r := newRun(t.Context(), t, newServer(t, nil), map[string]int{})
	c := r.consumers[0]
	for range 10 {
		jobs := make([]*job, shard.MaxCallJobs)
		for i := range jobs {
			jobs[i] = r.newJob("a")
		}
		r.send(jobs, shard.Pinned, false)
	}
	r.push(600)
	r.act("cancel", slices.Clone(r.jobs[100:400]), "")
	r.act("cancel", slices.Clone(r.jobs[8000:8400]), "")
	r.audit()
	for range 3 {
		r.exchange(c, call{request: offer(800 * shard.Worker)})
	}
	r.audit()
	if len(r.claims) < 2000 {
		t.Fatalf("only %d claims were made", len(r.claims))
	}
	k := call{renewals: slices.Clone(c.held[:500])}
	for i, h := range c.held[900:1900] {
		k.reports = append(k.reports, h.verdicts([]string{"succeed", "return", "retry", "bury"}[i%4]))
	}
	r.exchange(c, k)
	r.audit()
	r.drain()
}

func TestJobThatKillsItsConsumersIsBuriedAlone(t *testing.T) {
	r := newRun(t.Context(), t, newServer(t, nil), map[string]int{})
	killer, neighbour, follower := r.newJob("a"), r.newJob("a"), r.newJob("a")
	killer.record.Key, follower.record.Key = "k", "k"
	r.send([]*job{killer, neighbour, follower}, shard.Pinned, false)
	for range strikes {
		c := r.newConsumer()
		r.exchange(c, call{request: offer(plenty)})
		r.note(c.held[0], 0, "")
		r.outwait(r.consumers[0])
		r.audit()
	}
	if killer.state != shard.Dead || neighbour.state != shard.Waiting || follower.state != shard.Waiting {
		t.Fatalf("the killer is %s, its neighbour %s and its follower %s", killer.state, neighbour.state, follower.state)
	}
	r.lookUp(shard.Selector{Ref: killer.ref}, killer)
	r.drain()
}

func TestIdleTenantStillOwesTheTokensThatItSpent(t *testing.T) {
	r := newRun(t.Context(), t, newServer(t, nil), map[string]int{})
	r.setPolicy("a", tenant.Policy{Rate: 1 / tick.Seconds(), Burst: maxBurst})
	for range 2 {
		r.send([]*job{r.newJob("a"), r.newJob("a"), r.newJob("a")}, shard.Pinned, false)
		r.work(r.consumers[0])
		r.work(r.consumers[0])
		r.wait(1)
		r.audit()
	}
	if waiting := r.count("a", shard.Waiting); waiting != 2 {
		t.Fatalf("%d jobs wait, want the 2 for which no token has come back", waiting)
	}
	r.drain()
}
