-- exchange is a consumer's one call to a shard: it settles and renews what the consumer holds, does the shard's
-- chores, and claims what fits the offer. Settling is safe to repeat; claiming is not, so each call has a new token.
-- O(jobs settled and claimed). exchange.go lists the arguments and reads the reply.
--#include settle
--#include upkeep
--#include claim
local token, spare_page, lease = next_text(), next_text(), next_number()
local advance, catching_up, reach, uncontested = next_number(), next_number() == 1, next_number(), next_number() == 1
local offer = { room = next_number(), horizon = next_number(), headroom = next_number(), held = {} }
for _ = 1, next_number() do
  local name = next_text()
  offer.held[name] = next_number()
end

run_even_if_full()
rebase()
settle(lease)
charge_overruns()
local lost = renew(next_list(), lease)
revoke(next_list())
local sweep_at = sweep(lease)
flush_returns()
for _ = 1, next_number() do
  local t, parts = tenant(next_text()), next_number()
  t.parts = parts
end
local adopted, more_pushed = adopt(spare_page)
run_timers()
flush()

if uncontested and meta.runnable == 0 then
  -- Time that nobody else wanted is no debt.
  for _, t in ipairs(touched) do t.tag = min(t.tag, meta.clock + t.estimate / t.policy.weight) end
end
if catching_up and advance > 0 then
  -- The caller took this shard to be idle: the time since may clear a debt, but is nobody's credit.
  local first = call('ZRANGEBYSCORE', key.turns, int(FRESH_SCORE / 2), '+inf', 'WITHSCORES', 'LIMIT', '0', '1')
  if first[2] then advance = min(advance, max(0, tonumber(first[2]) - meta.clock)) end
end
local clock = meta.clock + min(advance, MAX_DEBT)
meta.clock, offer.limit = clock, clock + reach

local runs, refs, upcoming, surcharge = {}, {}, nil, 0
if runnable() then runs, refs, upcoming, surcharge = claim(offer) end
lease_runs(runs, token, lease)
place_tenants()

local due = min(sweep_at, meta.due > 0 and meta.due or NEVER, meta.paused > now and meta.paused or NEVER)
if more_pushed then due = now end
local standing, lead, estimate, load = runnable() and 'held' or 'idle', 0, 0, 1000
if upcoming and runnable() then
  standing, lead = upcoming.place == FRESH and 'fresh' or 'busy', upcoming.tag - meta.clock
  estimate, load = expect(upcoming, offer.horizon)
end
local reply = { now, standing, lead, meta.clock - clock, estimate, math.ceil(load), surcharge,
  due < NEVER and max(0, due - now) or -1, adopted }

local function append(list)
  reply[#reply + 1] = #list
  for _, value in ipairs(list) do reply[#reply + 1] = value end
end
append(lost)
append(meta.cancelling > 0 and call('SMEMBERS', home .. 'cancelling') or {})
append(meta.spread > 0 and call('SMEMBERS', home .. 'spread') or {})

local at = #reply + 1
reply[at] = #runs
for _, run in ipairs(runs) do
  local t = run.tenant
  reply[at + 1], reply[at + 2], reply[at + 3] = run.entry, run.cost, run.load
  reply[at + 4], at = (t.policy.concurrency < NEVER or t.blocked > 0) and 1 or 0, at + 4
end
read_records(refs, reply, at)
for _, run in ipairs(runs) do
  local t, record = run.tenant, reply[at + run.last]
  if record and t.waiting > 0 then t.since = max(t.since, min(floor(now / 1000), six_bytes(record, 11))) end
end

save_tenants()
save_meta()
if runnable() then ring() elseif not more_pushed then call('DEL', key.ready) end
return reply
