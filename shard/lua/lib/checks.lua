-- What a consumer looks at on every visit, to find whether the shard has chores.
--#include tenants
local function first_score(name)
  local first = call('ZRANGE', name, '0', '0', 'WITHSCORES')
  return first[2] and tonumber(first[2]) or NEVER
end

-- has_pushed throws away the bells that BLMOVE has moved, and says whether another program has pushed a job.
local function has_pushed()
  local left = call('LINDEX', key.processing, '0')
  while left == BELL do
    call('LTRIM', key.processing, '1', '-1')
    left = call('LINDEX', key.processing, '0')
  end
  if left and not call('ZSCORE', key.leases, left) then return true end
  local length = call('LLEN', key.ready)
  if length == 0 or length > 2 then return length > 2 end
  local ready = call('LRANGE', key.ready, '0', '-1')
  return ready[1] ~= BELL or (ready[2] or BELL) ~= BELL
end

-- sweep_time returns when to look at the leases again, which is now if some are to be recovered. An expired lease is
-- first only doubted, for half a lease in which the shard is seen to be up: after an outage its owner needs that time
-- to renew or settle it.
local function sweep_time(lease)
  local expiry, grace = first_score(key.leases), lease / 2
  if expiry > now then
    meta.doubted = 0
    return expiry
  end
  if expiry > meta.doubted or now > meta.doubted + grace + max(grace, 1e6) then meta.doubted = now end
  return max(now, meta.doubted + grace)
end

-- rebase keeps the virtual clock within the integers that a float holds exactly. The tenants still scored in the
-- old era follow it lowest first, so their order holds throughout.
local function rebase()
  if meta.clock >= ERA then
    meta.clock, meta.rebasing = meta.clock - ERA, 1
  end
  if meta.rebasing == 0 then return end
  local names = call('ZRANGEBYSCORE', key.turns, int(ERA / 2), '+inf', 'LIMIT', '0', '1000')
  if #names < 1000 then meta.rebasing = 0 end
  load_tenants(names)
  for _, name in ipairs(names) do tenant(name) end
end
