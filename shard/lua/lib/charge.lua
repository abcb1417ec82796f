-- Bills tenants for worker time.
--#include tenants

-- fade ages the tenant's recent work and failures, with a time constant of a minute.
local function fade(t)
  local ms = floor(now / 1000)
  if ms > t.worked then
    local kept = math.exp((t.worked - ms) / 60000)
    t.work, t.worked = t.work * kept, ms
    if t.failures > 0 then t.failures = t.failures * kept end
  end
end

local function delay_turn(t, cost)
  local clock = meta.clock
  t.tag = max(clock - MAX_DEBT, min(clock + MAX_DEBT, t.tag + cost * t.parts / t.policy.weight))
end

-- charge bills a tenant for worker time. A negative cost is a refund.
local function charge(t, cost)
  fade(t)
  t.work = max(0, t.work + cost)
  delay_turn(t, cost)
end
