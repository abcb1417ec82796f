-- exchange is a consumer's one call to a shard: it settles and renews what the consumer holds, does the shard's
-- chores, and claims what fits the offer. Settling is safe to repeat; claiming is not, so each call has a new token.
-- O(jobs settled and claimed). exchange.go lists the arguments and reads the reply.
--#include settle
--#include claim
local function read_offer()
  local offer = { token = next_text(), spare_page = next_text(), lease = next_number(), advance = next_number(),
    catching_up = next_number() == 1, reach = next_number(), uncontested = next_number() == 1, level = next_number(),
    max_lift = next_number(), room = next_number(), horizon = next_number(), headroom = next_number(), held = {} }
  for _ = 1, next_number() do
    local name = next_text()
    offer.held[name] = next_number()
  end
  return offer
end

-- level adds to an advance whatever brings this shard up to the leading one. That is a loan against the grants still
-- on their way here, which repay it. It also fades, in case the leader stops.
local function level(offer, advance)
  local repaid = min(advance, meta.lifted)
  local reached = (meta.level + advance - repaid) % ERA
  local behind = (offer.level - reached) % ERA
  local lift = (behind < offer.max_lift and not offer.catching_up) and behind or 0
  meta.level, meta.lifted = behind < ERA / 2 and offer.level or reached, floor((meta.lifted - repaid + lift) * 0.998)
  return advance - repaid + lift
end

local function advance_clock(offer)
  if offer.uncontested and meta.runnable == 0 then
    -- Time that nobody else wanted is no debt.
    for _, t in ipairs(touched) do t.tag = min(t.tag, meta.clock + t.estimate / t.policy.weight) end
  end
  local advance = min(offer.advance, MAX_DEBT)
  if offer.catching_up and advance > 0 and meta.runnable > 0 then
    -- The caller took this shard to be idle: the time since may clear a debt, but is nobody's credit.
    local first = call('ZRANGEBYSCORE', key.turns, int(FRESH_SCORE / 2), '+inf', 'WITHSCORES', 'LIMIT', '0', '1')
    if first[2] then advance = min(advance, max(0, tonumber(first[2]) - meta.clock)) end
  end
  if offer.max_lift > 0 then advance = level(offer, advance) end
  meta.clock = meta.clock + advance
  offer.limit = meta.clock + offer.reach
end

local function append_list(reply, list)
  reply[#reply + 1] = #list
  for _, value in ipairs(list) do reply[#reply + 1] = value end
end

local function append_runs(reply, runs, refs)
  local at = #reply + 1
  reply[at] = #runs
  for _, run in ipairs(runs) do
    local t = run.tenant
    reply[at + 1], reply[at + 2], reply[at + 3] = run.entry, run.cost, run.load
    reply[at + 4], at = (t.policy.concurrency < NEVER or (t.blocked > 0 and t.waiting == 0)) and 1 or 0, at + 4
  end
  -- Lua copies and hashes every byte that it handles, so the caller fetches large records itself, where it sees '*'.
  if runs.large then
    for i, ref in ipairs(refs) do
      local far = size_of(ref) > LARGE and call('HEXISTS', page_prefix .. sub(ref, 1, 13), ref) == 1
      reply[at + i] = far and '*' or read_record(ref)
    end
  else
    read_records(refs, reply, at)
  end
  for _, run in ipairs(runs) do
    local t, record = run.tenant, reply[at + run.last]
    -- With several lanes, the job just claimed need not have been the oldest.
    if record and record ~= '*' and t.waiting > 0 and not t.lanes then
      t.since = max(t.since, floor(min(now, ready_time(record)) / 1000))
    end
  end
end

local function exchange(offer)
  run_even_if_full()
  rebase()
  charge_overruns()
  settle(offer.lease)
  local lost = renew(next_list(), offer.lease)
  local tokens = next_list()
  if tokens[1] then uncommon().revoke(tokens) end
  local sweep_at = sweep_time(offer.lease)
  if sweep_at == now then uncommon().recover() end
  if defined then defined.flush_returns() end
  for _ = 1, next_number() do
    local t = tenant(next_text())
    t.parts = next_number()
  end
  local adopted, more_pushed = 0, false
  if has_pushed() then adopted, more_pushed = uncommon().adopt(offer.spare_page) end
  -- meta.due is never later than the earliest timer.
  if meta.due > 0 and meta.due <= now then uncommon().run_timers() end
  flush()

  advance_clock(offer)
  local granted, runs, refs, upcoming, surcharge = meta.clock, {}, {}, nil, 0
  if runnable() then runs, refs, upcoming, surcharge = claim(offer) end
  if offer.max_lift > 0 then meta.level = (meta.level + meta.clock - granted) % ERA end
  lease_runs(runs, offer.token, offer.lease)
  place_tenants()

  local due = min(sweep_at, meta.due > 0 and meta.due or NEVER, meta.paused > now and meta.paused or NEVER)
  local standing, lead, weight, next_cost, next_load = runnable() and 'held' or 'idle', 0, 0, 0, 1000
  if upcoming and runnable() then
    standing, lead = upcoming.place == FRESH and 'fresh' or 'busy', upcoming.tag - meta.clock
    weight = math.ceil(call('ZCARD', key.turns) * upcoming.policy.weight / upcoming.parts)
    local estimate, count = plan_run(upcoming, upcoming.waiting, offer)
    next_cost, next_load = count * estimate, load_of(count * estimate, offer.horizon)
  end
  local reply = { now, standing, lead, meta.clock - granted, meta.level, weight, next_cost, next_load,
    surcharge, more_pushed and 0 or due < NEVER and max(0, due - now) or -1, meta.doubted, adopted }
  append_list(reply, lost)
  append_list(reply, meta.cancelling > 0 and call('SMEMBERS', home .. 'cancelling') or {})
  append_list(reply, meta.spread > 0 and call('SMEMBERS', home .. 'spread') or {})
  append_runs(reply, runs, refs)

  save_tenants()
  save_meta()
  if runnable() then ring() elseif not more_pushed then call('DEL', key.ready) end
  return reply
end

return exchange(read_offer())
