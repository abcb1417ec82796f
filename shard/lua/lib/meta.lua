-- Names the shard's fixed keys, refuses the script unless they are sound, and loads the shard's counters into meta.
--#include base
local key = {
  ready = home .. 'ready', processing = home .. 'processing', leases = home .. 'leases', turns = home .. 'turns',
  parked = home .. 'parked', tenants = home .. 'tenants', scheduled = home .. 'scheduled', dead = home .. 'dead',
}

-- Redis does not roll back, so a key of the wrong type has to be found before the first write.
local function misfit(command, name)
  if type(redis.pcall(command, name)) == 'number' then return nil end
  local found = call('TYPE', name).ok
  if found == 'none' then call(command, name) end
  return redis.error_reply('WRONGTYPE key ' .. name .. ' holds a ' .. found .. '; rename or delete it')
end

do
  local wrong = misfit('HLEN', KEYS[1]) or misfit('LLEN', key.ready) or misfit('LLEN', key.processing)
    or misfit('ZCARD', key.leases) or misfit('ZCARD', key.turns) or misfit('ZCARD', key.parked)
    or misfit('HLEN', key.tenants) or misfit('ZCARD', key.scheduled) or misfit('ZCARD', key.dead)
  if wrong then return wrong end
end

-- meta reads through to what is stored, where a missing field is 0, and holds only what the script has assigned.
local stored = setmetatable({}, { __index = function() return 0 end })
local meta = setmetatable({}, { __index = stored })
do
  local fields = call('HGETALL', KEYS[1])
  for i = 1, #fields, 2 do stored[fields[i]] = tonumber(fields[i + 1]) or fields[i + 1] end
end

if stored.layout == 0 then
  return refusal('ABSENT', call('EXISTS', key.ready, key.processing) == 0 and 'empty' or 'pushed')
elseif stored.layout ~= ARGV[1] then
  return refusal('LAYOUT', stored.layout)
end

local function save_meta()
  local fields, count = {}, 0
  for name, value in pairs(meta) do
    if value ~= stored[name] then
      fields[count + 1], fields[count + 2], count = name, int(value), count + 2
    end
  end
  call_each('HSET', KEYS[1], fields)
end

-- A bell is the element of the ready list that wakes a consumer blocked in BLMOVE. All else there is a pushed job.
local BELL = '\255fairshard:bell\255'
local alarm = false

-- wake_by makes sure that a consumer looks at this shard no later than the given time.
local function wake_by(due)
  if due < NEVER and (meta.due == 0 or due < meta.due) then meta.due, alarm = due, true end
end

local function runnable() return meta.runnable > 0 and meta.paused <= now end

-- There are two bells so that one waiter that has stalled cannot keep the news to itself.
local function ring()
  if call('LLEN', key.ready) == 0 then call('RPUSH', key.ready, BELL, BELL) end
end
