-- gauge measures what the counters do not say. It writes nothing, and reads a bounded number of tenants: all that may
-- run if they are few, and otherwise the next in turn, a window of the others, and one that the caller suggests.
-- Arguments: the number of the window, the suggested tenant.
-- Replies the time; how long the oldest runnable job has waited, and its tenant; the waiting jobs of parked tenants
-- whose time has come; the entries in processing, the leases, and those that expired over a minute ago; the maximum
-- age of dead letters.
--#include ages
local window, suggested = next_number(), next_text()
local WINDOW = 128

local names = call('ZRANGE', key.turns, '0', int(WINDOW - 1))
local others = math.ceil(call('ZCARD', key.turns) / WINDOW) - 1
if others > 0 then
  local first = WINDOW * (1 + window % others)
  for _, name in ipairs(call('ZRANGE', key.turns, int(first), int(first + WINDOW - 1))) do names[#names + 1] = name end
  if call('ZSCORE', key.turns, suggested) then names[#names + 1] = suggested end
end

-- With no consumer alive nobody unparks a tenant, and an autoscaler would never start one.
local parked, unparked = call('ZRANGEBYSCORE', key.parked, '-inf', int(now), 'LIMIT', '0', int(WINDOW)), 0
load_tenants(parked)
for _, name in ipairs(parked) do
  local t = tenants[name]
  local count = at_its_rate(t) and 0 or allowance(t)
  if count > 0 then names[#names + 1], unparked = name, unparked + runnable_jobs(t, count) end
end

local bounds, oldest, whose = {}, now, ''
for i, text in ipairs(#names > 0 and call('HMGET', key.tenants, unpack(names)) or {}) do
  if text then bounds[#bounds + 1] = { name = names[i], since = cjson.decode(text)[8] * 1000 } end
end
table.sort(bounds, function(a, b) return a.since < b.since end)
for _, bound in ipairs(bounds) do
  if bound.since >= oldest then break end
  load_tenants({ bound.name })
  local since = at_its_rate(tenants[bound.name]) and now or waiting_since(tenants[bound.name])
  if since < oldest then oldest, whose = since, bound.name end
end
oldest = min(oldest, tonumber(call('ZRANGE', key.scheduled, '0', '0', 'WITHSCORES')[2] or now))
if meta.paused > now then oldest, unparked = now, 0 end

return { now, now - oldest, whose, unparked, call('LLEN', key.processing), call('ZCARD', key.leases),
  call('ZCOUNT', key.leases, '-inf', int(now - 60e6)), meta.dead_age }
