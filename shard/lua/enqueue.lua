-- enqueue stores a producer's numbered batch once, however often it is sent. O(jobs).
-- Arguments: producer, sequence number, the tenants, then groups of: tenant's position, route, lane, count, jobs.
-- A job is a reference and a record, and a group's jobs are on one page. In lane 0 (linked or delayed jobs) a time
-- follows: a delay, or if negative, the moment to run at.
-- Replies the time, then for each job that was not stored: its position, the reason, a detail.
--#include commit
local receipt_key, sequence = home .. 'sent:' .. next_text(), next_text()
local REMEMBER = '600000'

local previous = call('GET', receipt_key)
if previous then
  local number, refusals = string.match(previous, '^(%d+) (.*)$')
  if tonumber(number) > tonumber(sequence) then return refusal('STALE', 'the producer has moved on') end
  if number == sequence then
    -- WAIT confirms only what this connection has written, so a resend has to write too.
    call('PEXPIRE', receipt_key, REMEMBER)
    return { now, refusals }
  end
end
-- This first write is the one that a full Redis refuses.
call('SET', receipt_key, sequence .. ' ', 'PX', REMEMBER)

local names, refusals, position = next_list(), {}, 0
load_tenants(names)

local function refuse(index, reason, detail)
  refusals[#refusals + 1] = format('%d %s %s', position + index - 1, reason, detail)
end

local function store_plain(t, lane, count)
  local fitting = max(0, min(count, t.policy.backlog - backlog(t)))
  if fitting > 0 then
    local refs, values = arrivals(t, lane, fitting), ARGV
    local length, at = #refs, argument - 1
    for i = 1, fitting do refs[length + i] = values[at + 2 * i] end
    call('HSET', home .. 'page:' .. sub(refs[length + 1], 1, 13), unpack(values, at + 2, at + 2 * fitting + 1))
    meta.enqueued = meta.enqueued + fitting
  end
  for i = fitting + 1, count do refuse(i, 'full', int(t.policy.backlog)) end
  argument = argument + 2 * count
end

-- Defining a function costs as much as storing a job, so those that only other jobs need are defined on demand.
local function define_admit()
  --#include admit
  return admit
end
local admit_job = nil

for _ = 1, next_number() do
  local t, route, lane, count = tenant(names[next_number()]), next_text(), next_number(), next_number()
  local spread = t.policy.placement == SPREAD
  if (route == 'home' and spread) or (route == 'spread' and not spread) then
    for i = 1, count do refuse(i, 'route', '-') end
    argument = argument + count * (lane == 0 and 3 or 2)
  elseif lane > 0 then
    store_plain(t, lane, count)
  else
    admit_job = admit_job or define_admit()
    local values, limit = ARGV, t.policy.backlog
    for i = 1, count do
      local at = argument + 3 * i
      local wait = values[at] == '0' and 0 or tonumber(values[at])
      local reason, detail = admit_job(t, values[at - 2], values[at - 1], wait < 0 and -wait or now + wait, limit)
      if reason then refuse(i, reason, detail) end
    end
    argument = argument + 3 * count
  end
  position = position + count
end

commit()
refusals = concat(refusals, ' ')
if refusals ~= '' then call('SET', receipt_key, sequence .. ' ' .. refusals, 'PX', REMEMBER) end
return { now, refusals }
