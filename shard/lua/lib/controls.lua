-- Stores tenants' policies and pauses. A script must do so before it touches those tenants.
--#include admit
local pauses_key = home .. 'pauses'

-- store_each takes a value for each name. It deletes the name if that is ''.
local function store_each(names, values, name, add, delete)
  local added, deleted = {}, {}
  for i, value in ipairs(values) do
    if value == '' then
      deleted[#deleted + 1] = names[i]
    else
      local count, scored = #added, add == 'ZADD'
      added[count + 1], added[count + 2] = scored and value or names[i], scored and names[i] or value
    end
  end
  call_each(add, name, added)
  call_each(delete, name, deleted)
end

local function store_policies(names, texts) store_each(names, texts, home .. 'policies', 'HSET', 'HDEL') end

local function drop_ended_pauses()
  local ended = min(call('ZCOUNT', pauses_key, '-inf', int(now)), 5000)
  if ended > 0 then call('ZREMRANGEBYRANK', pauses_key, '0', int(ended - 1)) end
end

-- Pauses that have ended go with the next write or cron round, or with their key when the last one ends.
local function store_pauses(names, ends)
  store_each(names, ends, pauses_key, 'ZADD', 'ZREM')
  drop_ended_pauses()
  local last = tonumber(call('ZRANGE', pauses_key, '-1', '-1', 'WITHSCORES')[2] or NEVER)
  if last >= NEVER then
    call('PERSIST', pauses_key)
  else
    call('PEXPIRE', pauses_key, int(max(0, last - now) / 1000 + 2))
  end
end

-- reconsider has the tenants placed again under their new controls, and commits.
local function reconsider(names)
  meta.controls = 1
  load_tenants(names)
  for _, name in ipairs(names) do tenant(name) end
  commit()
  -- This may be a resend, and WAIT confirms only what this connection has written.
  call('HSET', KEYS[1], 'controls', '1')
end
