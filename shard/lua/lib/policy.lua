-- Works out the limits that apply to a tenant on this shard.
--
-- The policies hash maps a tenant, and the plans hash a plan's name, to the JSON array
--   [weight, concurrency, rate, burst, backlog, placement, plan]
-- in which 0 inherits (tenant from plan, plan from the default plan, named '') and -1 is unlimited. The pauses sorted
-- set scores a tenant with the time at which it resumes. meta.controls is 1 once any of the three has been written.
--#include meta

-- A tenant is at HOME on one shard, or SPREAD over all with a slice of its limits on each. GATHERING takes no more
-- spread jobs, but has some left. Unless it is at HOME, its policy ends with an array of this shard's five limits, as
-- policy_spread.go works them out, in which a concurrency or a backlog of 0 allows nothing.
local HOME, SPREAD = 0, 1
local UNLIMITED = { weight = 1, concurrency = NEVER, backlog = NEVER, placement = HOME, paused = 0 }
local INHERIT = { 0, 0, 0, 0, 0, HOME, '' }
local plans = {}

local function plan(name)
  if not plans[name] then
    local text = call('HGET', home .. 'plans', name)
    plans[name] = text and cjson.decode(text) or INHERIT
  end
  return plans[name]
end

local function resolve(name, own, paused)
  local named = own[7] ~= '' and plan(own[7]) or INHERIT
  -- Tenantless jobs are always spread, so a default made for whole tenants could be too small to slice.
  local default = (name ~= '' and meta.controls == 1) and plan('') or INHERIT
  local placement = name == '' and SPREAD or own[6]
  if own == INHERIT and default == INHERIT and placement == HOME and paused == 0 then return UNLIMITED end

  local limits, least = own[8] or {}, own[8] and 0 or 1
  for i = #limits + 1, 5 do limits[i] = own[i] ~= 0 and own[i] or named[i] ~= 0 and named[i] or default[i] end
  local policy = { weight = max(limits[1], 1), concurrency = NEVER, backlog = NEVER, placement = placement,
    paused = paused }
  if limits[2] >= least then policy.concurrency = limits[2] end
  if limits[5] >= least then policy.backlog = limits[5] end
  if limits[3] > 0 then
    policy.rate = limits[3]
    policy.burst = limits[4] > 0 and limits[4] or 1 + floor(policy.rate / 50)
  end
  return policy
end

-- load_policies returns the policy of each named tenant, in order. Callers must not change them.
local function load_policies(names)
  local texts, pauses, policies, controlled = {}, {}, {}, meta.controls == 1
  if controlled then
    texts = call('HMGET', home .. 'policies', unpack(names))
    if call('EXISTS', home .. 'pauses') == 1 then pauses = call('ZMSCORE', home .. 'pauses', unpack(names)) end
  end
  for i = 1, #names do
    local paused = pauses[i] and tonumber(pauses[i]) or 0
    policies[i] = (not controlled and names[i] ~= '') and UNLIMITED
      or resolve(names[i], texts[i] and cjson.decode(texts[i]) or INHERIT, paused > now and paused or 0)
  end
  return policies
end
