package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard/shard"
)

// This file alone knows how a shard is laid out in Redis.

const (
	bell      = "\xfffairshard:bell\xff"
	refLength = 16
)

var dumpKeys = redis.NewScript(`
local read = { list = { 'LRANGE', 0, -1 }, zset = { 'ZRANGE', 0, -1, 'WITHSCORES' }, set = { 'SMEMBERS' },
  hash = { 'HGETALL' }, string = { 'MGET' } }
local reply = {}
for _, name in ipairs(redis.call('KEYS', '*')) do
  if string.sub(name, 1, #ARGV[1]) == ARGV[1] then
    local how = string.find(name, ':page:', 1, true) and { 'HKEYS' } or read[redis.call('TYPE', name).ok]
    local values = redis.call(how[1], name, unpack(how, 2))
    reply[#reply + 1] = string.sub(name, #ARGV[1] + 1)
    reply[#reply + 1] = tostring(redis.call('PTTL', name))
    reply[#reply + 1] = tostring(#values)
    for _, value in ipairs(values) do reply[#reply + 1] = value end
  end
end
return reply`)

// dump is all of a shard's keys, without their prefix.
type dump struct {
	values   map[string][]string
	expiring map[string]bool
}

func number(text string) int {
	n, _ := strconv.ParseFloat(text, 64)
	return int(n)
}

func (r *run) dump() dump {
	flat, err := dumpKeys.Run(r.ctx, r.server.rdb, nil, r.shard.Keys().Prefix).StringSlice()
	r.must(err)
	d := dump{map[string][]string{}, map[string]bool{}}
	for len(flat) > 0 {
		end := 3 + number(flat[2])
		d.values[flat[0]], d.expiring[flat[0]], flat = flat[3:end], flat[1] != "-1", flat[end:]
	}
	return d
}

func (d dump) pairs(key string) map[string]string {
	pairs := map[string]string{}
	for pair := range slices.Chunk(d.values[key], 2) {
		pairs[pair[0]] = pair[1]
	}
	return pairs
}

// under returns the rest of the name of each key that has the prefix, with numbered lists in order.
func (d dump) under(prefix string) (rests []string) {
	for key := range d.values {
		if rest, has := strings.CutPrefix(key, prefix); has {
			rests = append(rests, rest)
		}
	}
	slices.SortFunc(rests, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	return rests
}

func (d dump) all(prefix string) (values []string) {
	for _, rest := range d.under(prefix) {
		values = append(values, d.values[prefix+rest]...)
	}
	return values
}

type leased struct {
	order  int
	tenant string
	refs   []shard.Ref
	expiry int // microseconds
}

func (d dump) leases() (leases []leased) {
	for entry, expiry := range d.pairs("leases") {
		fields := strings.SplitN(entry, " ", 5)
		l := leased{order: number(fields[0]), tenant: fields[4], expiry: number(expiry)}
		for ref := range slices.Chunk([]byte(fields[3]), refLength) {
			l.refs = append(l.refs, shard.Ref(ref))
		}
		leases = append(leases, l)
	}
	slices.SortFunc(leases, func(a, b leased) int { return a.order - b.order })
	return leases
}

// strangers returns the stored jobs whose references the model has not been told.
func (r *run) strangers(d dump) (refs []shard.Ref) {
	for _, ref := range d.all("page:") {
		if len(ref) == refLength && r.byRef[shard.Ref(ref)] == nil {
			refs = append(refs, shard.Ref(ref))
		}
	}
	slices.Sort(refs)
	return refs
}

func micros(ticks int) int { return int(at(ticks).UnixMicro()) }

func scoped(s scope) string { return fmt.Sprintf("%d:%s:%s", len(s.tenant), s.tenant, s.label) }

// facts are statements about a shard, which Redis and the model must both make.
type facts []string

func (f *facts) add(format string, values ...any) { *f = append(*f, fmt.Sprintf(format, values...)) }

func (r *run) agree(redis, model facts) {
	surplus := map[string]int{}
	for _, fact := range redis {
		surplus[fact]++
	}
	for _, fact := range model {
		surplus[fact]--
	}
	var differences []string
	for _, fact := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[fact]; n > 0 {
			differences = append(differences, "only Redis: "+fact)
		} else if n < 0 {
			differences = append(differences, "only the model: "+fact)
		}
	}
	if differences != nil {
		r.Fatalf("at tick %d\n%s", r.now, strings.Join(differences[:min(len(differences), 20)], "\n"))
	}
}

// audit checks all that the shard stores.
func (r *run) audit() {
	d := r.dump()
	stored, orphans := d.places()
	r.agree(stored, r.places())
	r.auditLists(d)
	r.auditCounters(d, orphans)
	r.auditWaking(d)
	r.auditBatches()
	for key, expires := range d.expiring {
		kind, _, _ := strings.Cut(key, ":")
		if expires && !slices.Contains([]string{"rest", "sent", "acted", "id", "ended", "result", "pauses", "batch"}, kind) {
			r.Fatalf("%q expires", key)
		}
	}
}

// places says where each job is. A job in two places, or in none, makes a statement that the model does not.
func (d dump) places() (f facts, orphans map[string]int) {
	exists, orphans, length := map[string]bool{}, map[string]int{}, map[string]int{}
	for _, field := range d.all("page:") {
		exists[field] = true
		f.add("%s is stored", field)
	}
	for _, rest := range d.under("lane:") {
		parts := strings.SplitN(rest, ":", 3)
		for _, ref := range d.values["lane:"+rest] {
			if lane := parts[0] + parts[2]; exists[ref] {
				f.add("%s waits at %d in lane %s of %q", ref, length[lane], parts[0], parts[2])
				length[lane]++
			} else {
				orphans[parts[2]]++
			}
		}
	}
	for _, state := range []string{"scheduled", "dead"} {
		for member, score := range d.pairs(state) {
			f.add("%s of %q is %s at %d", member[:refLength], member[refLength+1:], state, number(score))
		}
	}
	for _, key := range d.under("line:") {
		for i, pair := range slices.Collect(slices.Chunk(d.values["line:"+key], 2)) {
			if pair[0] == "" {
				f.add("key %q is held", key)
			} else {
				f.add("%s is %d behind key %q", pair[0][:refLength], i+1, key)
			}
		}
	}
	for _, l := range d.leases() {
		f.add("%s run in claim %d until %d", l.refs, l.order, l.expiry)
	}
	for _, ref := range d.values["cancelling"] {
		f.add("%s is being cancelled", ref)
	}
	for _, id := range d.under("id:") {
		f.add("%s has ID %q, expiring: %t", d.values["id:"+id][0], id, d.expiring["id:"+id])
	}
	for _, ref := range d.under("result:") {
		f.add("%s has a result", ref)
	}
	return f, orphans
}

func refsOf(jobs []*job) (refs []shard.Ref) {
	for _, j := range jobs {
		refs = append(refs, j.ref)
	}
	return refs
}

func (m *model) places() (f facts) {
	for _, j := range m.jobs {
		if j.gone {
			if m.within(j, j.record.KeepResult) {
				f.add("%s has a result", j.ref)
			}
			continue
		}
		if f.add("%s is stored", j.ref); j.progress != "" {
			f.add("%s%% is stored", j.ref)
		}
		switch {
		case j.state == shard.Scheduled:
			f.add("%s of %q is scheduled at %d", j.ref, j.record.Tenant, micros(j.due))
		case j.state == shard.Dead:
			f.add("%s of %q is dead at %d", j.ref, j.record.Tenant, micros(j.ended))
		case j.cancelled:
			f.add("%s is being cancelled", j.ref)
		}
	}
	for name, a := range m.accounts {
		for lane, jobs := range a.lanes {
			for i, j := range jobs {
				f.add("%s waits at %d in lane %d of %q", j.ref, i, lane+1, name)
			}
		}
	}
	for key, line := range m.lines {
		f.add("key %q is held", scoped(key))
		for i, j := range line[1:] {
			f.add("%s is %d behind key %q", j.ref, i+1, scoped(key))
		}
	}
	for _, c := range m.claims {
		f.add("%s run in claim %d until %d", refsOf(c.jobs), c.order, micros(c.expiry))
	}
	for id := range m.ids {
		if j := m.holderOf(id); j != nil {
			f.add("%s has ID %q, expiring: %t", j.ref, scoped(id), j.gone)
		}
	}
	return f
}

// auditLists checks that the lists hold each lease and each pushed job once, and nothing else but bells.
func (r *run) auditLists(d dump) {
	var listed, expected facts
	for _, element := range slices.Concat(d.all("processing"), d.values["ready"]) {
		if element != bell {
			listed.add("%q is in a list", element)
		}
	}
	for entry := range d.pairs("leases") {
		expected.add("%q is in a list", entry)
	}
	for _, j := range r.pushed {
		expected.add("%q is in a list", j.record.Payload)
	}
	r.agree(listed, expected)
}

func (r *run) auditCounters(d dump, orphans map[string]int) {
	const counts = "%q has %d waiting, %d running, %d scheduled, %d blocked, %d dead and %d orphans"
	var stored, expected facts
	beyond := map[string]int{}
	for name, text := range d.pairs("tenants") {
		var s [23]float64
		r.must(json.Unmarshal([]byte(text), &s))
		beyond[name] = int(s[16])
		stored.add(counts, name, int(s[1]), int(s[2]), int(s[8]), int(s[9]), int(s[10]), int(s[11]))
	}
	turns, parked := d.pairs("turns"), d.pairs("parked")
	for _, seats := range []map[string]string{turns, parked} {
		for name := range seats {
			stored.add("%q is in turn or parked", name)
		}
	}

	want := r.totals
	for name := range r.accounts {
		waiting, running, scheduled := r.count(name, shard.Waiting), r.count(name, shard.Running), r.count(name, shard.Scheduled)
		blocked, dead := r.count(name, shard.Blocked), r.count(name, shard.Dead)
		if waiting+running+scheduled+blocked+dead+orphans[name] > 0 {
			expected.add(counts, name, waiting, running, scheduled, blocked, dead, orphans[name])
			want.Tenants++
		}
		if waiting > 0 {
			expected.add("%q is in turn or parked", name)
		}
		if _, inTurn := turns[name]; inTurn {
			if want.Runnable += int64(waiting - beyond[name]); beyond[name] >= waiting {
				r.Fatalf("%q is in turn with none of its %d waiting jobs counted as runnable", name, waiting)
			}
		}
		want.Waiting, want.Running, want.Scheduled = want.Waiting+int64(waiting+blocked), want.Running+int64(running), want.Scheduled+int64(scheduled)
		want.Blocked, want.Dead = want.Blocked+int64(blocked), want.Dead+int64(dead)
	}
	meta := d.pairs("meta")
	stored.add("%d are being cancelled, %d spread", number(meta["cancelling"]), number(meta["spread"]))
	expected.add("%d are being cancelled, %d spread", len(d.values["cancelling"]), len(d.values["spread"]))

	due := int64(len(slices.DeleteFunc(r.in(shard.Scheduled), func(j *job) bool { return j.due > r.now })))
	want.Scheduled -= due
	want.Waiting += due + int64(len(r.pushed))
	if want.Runnable += due + int64(len(r.pushed)); r.pause > r.now {
		want.Runnable = 0
	}
	stats, err := r.shard.Stats(r.ctx)
	r.must(err)
	stored.add("paused: %t", !stats.PausedUntil.IsZero())
	expected.add("paused: %t", r.pause > r.now)
	want.PausedUntil = stats.PausedUntil
	stored.add("%+v", stats)
	expected.add("%+v", want)
	r.agree(stored, expected)
}

// auditWaking checks that a consumer which sleeps until a bell, or the time that it was told, misses no job.
func (r *run) auditWaking(d dump) {
	if r.awake || len(d.values["ready"]) > 0 {
		return
	}
	for name := range r.accounts {
		if when := r.claimableAt(name); when < forever && (r.alarm.IsZero() || r.alarm.After(at(when))) {
			r.Fatalf("%q can run at %v, but there is no bell, and consumers sleep until %v", name, at(when), r.alarm)
		}
	}
}

// auditEmpty checks that a queue with no jobs and no controls has only its settings.
func (r *run) auditEmpty() {
	keys, err := r.server.rdb.Keys(r.ctx, "*").Result()
	r.must(err)
	for _, key := range keys {
		if key != clockKey && !strings.HasSuffix(key, "}:meta") && !strings.HasSuffix(key, ":hub}:settings") {
			r.Fatalf("a drained queue has the key %q", key)
		}
	}
	if text := r.server.rdb.HGet(r.ctx, "jobs:{model:hub}:settings", "text").Val(); strings.Contains(text, "spread") {
		r.Fatalf("a drained queue has the settings %s", text)
	}
}

// nearRebase puts the shard's virtual clock just short of where it steps back.
func (r *run) nearRebase() {
	r.must(r.server.rdb.HSet(r.ctx, r.shard.Keys().Prefix+"meta", "clock", 1<<50-30_000).Err())
}
