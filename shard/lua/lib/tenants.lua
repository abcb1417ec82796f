-- Loads and stores tenants' state. It is a JSON array, whose second half is left out while it is all defaults:
--   place, waiting, running, tag, estimate (us a job), work (decaying us), worked (ms), since (ms: no waiting job is
--   older), | scheduled, blocked (behind a key), dead, orphans, failures (decaying thousandths), used (rate tokens),
--   refilled (us), parts (shards that share a spread tenant's weight), beyond (waiting jobs that its limits keep
--   from being runnable), then the six numbers of t.lanes.
-- A tenant with jobs is a field of the tenants hash. One without rests in a key that expires by itself.
--#include policy
local NOWHERE, FRESH, IN_TURN, PARKED = 0, 1, 2, 3
local REST = 1e6

-- When the virtual clock passes ERA it steps back by as much. A tag is never further than MAX_DEBT from the clock,
-- so one that looks further was written in another era.
local ERA, MAX_DEBT = 2 ^ 50, 2 ^ 44
local USUAL = { __index = { policy = UNLIMITED, scheduled = 0, blocked = 0, dead = 0, orphans = 0, failures = 0,
  used = 0, refilled = 0, parts = 1, beyond = 0 } }
local tenants, touched, unplaced = {}, {}, {}

local function decode_tenant(name, text, listed, policy)
  local s = text and cjson.decode(text) or { NOWHERE, 0, 0, 0, 0, 0, 0, 0 }
  -- With no more than 16 fields, a table is half the size. What most tenants lack comes from USUAL.
  local t = setmetatable({ name = name, was = s, place = s[1], waiting = s[2], running = s[3], tag = s[4],
    estimate = s[5], work = s[6], worked = s[7], since = s[8], seat = s[1], score = s[4], seated = s[2] }, USUAL)
  if policy ~= UNLIMITED then t.policy = policy end
  if not listed then s.unlisted = true end
  if s[9] then
    t.scheduled, t.blocked, t.dead, t.orphans, t.failures, t.used, t.refilled, t.parts, t.beyond = unpack(s, 9, 17)
    t.seated, t.lanes = s[2] - s[17], s[18] and { unpack(s, 18, 23) }
  end
  local clock = meta.clock
  if t.tag > clock + ERA / 2 then t.tag = t.tag - ERA end
  if t.tag > clock + 2 * MAX_DEBT or (t.waiting + t.running == 0 and now - t.worked * 1000 > REST) then
    t.tag = clock - 1
  end
  return t
end

-- load_tenants reads up to 3000 tenants with a few commands, so that tenant(name) needs none.
local function load_tenants(names)
  local missing = {}
  for _, name in ipairs(names) do
    if tenants[name] == nil then missing[#missing + 1], tenants[name] = name, false end
  end
  if #missing == 0 then return end
  local texts, policies = call('HMGET', key.tenants, unpack(missing)), load_policies(missing)
  local resting = {}
  for i, name in ipairs(missing) do
    if not texts[i] then resting[#resting + 1] = home .. 'rest:' .. name end
  end
  if #resting > 0 then resting = call('MGET', unpack(resting)) end
  local at = 0
  for i, name in ipairs(missing) do
    if not texts[i] then at = at + 1 end
    tenants[name] = decode_tenant(name, texts[i] or resting[at], texts[i] and true or false, policies[i])
  end
end

-- tenant returns a tenant's state for the script to change. commit puts it in its place and stores it.
local function tenant(name)
  if not tenants[name] then load_tenants({ name }) end
  local t = tenants[name]
  if t.unplaced == nil then touched[#touched + 1] = t end
  if not t.unplaced then unplaced[#unplaced + 1], t.unplaced = t, true end
  return t
end

local function backlog(t) return t.waiting + t.blocked + t.scheduled end

local function encode_tenant(t)
  local text = format('[%d,%d,%d,%d,%d,%d,%d,%d', t.place, t.waiting, t.running, t.tag, t.estimate, t.work, t.worked,
    t.since)
  if t.lanes or t.used ~= 0 or t.parts > 1
    or t.scheduled + t.blocked + t.dead + t.orphans + t.failures + t.beyond >= 1 then
    text = text .. format(',%d,%d,%d,%d,%d,%.6f,%d,%d,%d', t.scheduled, t.blocked, t.dead, t.orphans, t.failures,
      t.used, t.refilled, t.parts, t.beyond)
    if t.lanes then text = text .. format(',%d,%d,%d,%d,%d,%d', unpack(t.lanes)) end
  end
  return text .. ']'
end

local function save_tenants()
  local fields, gone, waiting, running, blocked = {}, {}, 0, 0, 0
  for _, t in ipairs(touched) do
    local was = t.was
    waiting, running, blocked = waiting + t.waiting - was[2], running + t.running - was[3],
      blocked + t.blocked - (was[10] or 0)
    if backlog(t) + t.running + t.dead > 0 then
      local count = #fields
      fields[count + 1], fields[count + 2] = t.name, encode_tenant(t)
    elseif not was.unlisted then
      gone[#gone + 1] = t.name
      -- Spent rate tokens are remembered until they are back, or sending one job at a time would dodge the rate.
      local rest = max(REST, t.policy.rate and min(t.used / t.policy.rate * 1e6, 2 ^ 50) or 0)
      -- A trace of time among other quick jobs is not worth a key.
      if t.used > 0 or max(t.work, t.failures, meta.estimate) >= 1000 then
        call('SET', home .. 'rest:' .. t.name, encode_tenant(t), 'PX', int(rest / 1000 + 1))
      end
    end
  end
  call_each('HSET', key.tenants, fields)
  call_each('HDEL', key.tenants, gone)
  meta.waiting, meta.running, meta.blocked = meta.waiting + waiting, meta.running + running, meta.blocked + blocked
end
