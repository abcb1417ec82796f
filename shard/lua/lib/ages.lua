-- Finds how long a tenant's waiting jobs have waited. t.since is only a bound on that, and the records have the rest.
--#include record
--#include turns
local readable = 2 ^ 23

-- front_time returns when the first job of a lane became ready, NEVER if it has none, or nil if that costs too much.
local function front_time(t, lane)
  local front = { name = t.name, lanes = { unpack(t.lanes or { 0, 0, 0, 0, 0, 0 }) } }
  for segment = front.lanes[2 * lane - 1], front.lanes[2 * lane] do
    front.lanes[2 * lane - 1] = segment
    local refs = call('LRANGE', lane_key(front, lane, 0), '0', int(min(t.orphans, 16)))
    for _, ref in ipairs(refs) do
      readable = readable - size_of(ref)
      if readable < -size_of(ref) then return nil end
      local record = read_record(ref)
      if record then return ready_time(record) end
    end
    if #refs > 16 then return nil end
  end
  return NEVER
end

-- waiting_since returns when the tenant's oldest waiting job began to wait, or now if it has none.
local function waiting_since(t)
  local oldest = now
  if t.waiting == 0 then return now end
  for lane = t.lanes and 1 or 2, t.lanes and 3 or 2 do oldest = min(oldest, front_time(t, lane) or 0) end
  return max(oldest, t.since * 1000)
end

-- at_its_rate says whether a tenant that may have a token just now is still starting jobs as fast as it gets them.
-- It must come before allowance(t), which refills them.
local function at_its_rate(t)
  local rate = t.policy.rate
  if not rate or t.waiting <= t.policy.burst then return false end
  local token_at = t.refilled + (t.used + 1 - t.policy.burst) / rate * 1e6
  return now - token_at < 1e6 and now - t.worked * 1000 < 1e6 + 1e6 / rate
end
