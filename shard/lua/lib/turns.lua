-- The turn order. A tenant with waiting jobs is in one of three places:
--   FRESH    it has just become able to run and owes nothing: first in the turns sorted set, by arrival;
--   IN_TURN  in the same set, scored by its tag: the worker time it has had, divided by its weight;
--   PARKED   paused or at a limit: in the parked sorted set, scored by when that ends.
--#include tenants
--#include lanes
local FRESH_SCORE = -2 ^ 52

-- allowance is how many jobs the tenant's limits let it start now, and if none, when that changes by itself.
local function allowance(t)
  local policy = t.policy
  if policy.paused > now then return 0, policy.paused end
  local count = policy.concurrency - t.running
  if count <= 0 then return 0, NEVER end
  if not policy.rate then
    if t.used ~= 0 then t.used = 0 end
    return count
  end
  -- A tenant that was waiting for a token may keep half of the next, so that a late wake-up costs it no rate.
  local least = (t.seat == PARKED and t.used > policy.burst - 1) and -0.5 or min(t.used, 0)
  t.used = min(policy.burst, max(least, t.used - max(0, now - t.refilled) * policy.rate / 1e6))
  t.refilled = now
  local tokens = floor(policy.burst - t.used + 1e-6)
  if tokens < 1 then return 0, min(NEVER, now + math.ceil((t.used + 1 - policy.burst) / policy.rate * 1e6)) end
  return min(count, tokens)
end

-- runnable_jobs is how many waiting jobs more workers could start within a second, given an allowance above 0.
local function runnable_jobs(t, allowed)
  return min(t.waiting, allowed + floor(t.policy.rate or 0), t.policy.concurrency - t.running)
end

local function seated(place) return place == FRESH or place == IN_TURN end

-- place_tenants moves every tenant that the script has changed to where it now belongs.
-- t.seat, t.score and t.seated are its place, score and runnable jobs as the sorted sets and meta have them.
local function place_tenants()
  if not unplaced[1] then return end
  local enter, leave, park, unpark, runnable_change = {}, {}, {}, {}, 0
  for _, t in ipairs(unplaced) do
    flush_lanes(t)
    local place, seat, free = NOWHERE, t.seat, 0
    if t.waiting == 0 then
      drop_lanes(t)
      if t.used < 0 then t.used = 0 end
    else
      local count, due = allowance(t)
      if count == 0 then
        place = PARKED
        park[#park + 1] = int(due)
        park[#park + 1] = t.name
        wake_by(due)
      else
        place = seated(t.place) and t.place or t.tag < meta.clock and FRESH or IN_TURN
        free = t.policy == UNLIMITED and t.waiting or runnable_jobs(t, count)
      end
    end

    if place == FRESH and seat ~= FRESH then
      meta.order = meta.order + 1
      enter[#enter + 1] = int(FRESH_SCORE + meta.order)
      enter[#enter + 1] = t.name
    elseif place == IN_TURN and (seat ~= IN_TURN or t.score ~= t.tag) then
      enter[#enter + 1] = int(t.tag)
      enter[#enter + 1] = t.name
    end
    local was_in, is_in = seated(seat), seated(place)
    if was_in and not is_in then leave[#leave + 1] = t.name end
    if seat == PARKED and place ~= PARKED then unpark[#unpark + 1] = t.name end
    runnable_change = runnable_change + free - (was_in and t.seated or 0)
    local beyond = is_in and t.waiting - free or 0
    if beyond ~= t.beyond then t.beyond = beyond end

    -- Consumers count the shards on which a spread tenant is runnable, to divide its weight between them.
    local spread = is_in and t.policy.placement ~= HOME
    if spread then
      meta.spread = meta.spread + call('SADD', home .. 'spread', t.name)
    elseif was_in and meta.spread > 0 then
      meta.spread = meta.spread - call('SREM', home .. 'spread', t.name)
    end
    if t.parts > 1 and t.policy.placement == HOME then t.parts = 1 end
    t.place, t.seat, t.score, t.seated, t.unplaced = place, place, t.tag, free, false
  end
  unplaced = {}
  call_each('ZADD', key.turns, enter)
  call_each('ZREM', key.turns, leave)
  call_each('ZADD', key.parked, park)
  call_each('ZREM', key.parked, unpark)
  meta.runnable = meta.runnable + runnable_change
end
