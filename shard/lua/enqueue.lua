-- enqueue stores a producer's numbered batch once, however often it is sent. O(jobs).
-- Arguments: producer, sequence number, the tenants, then groups of: tenant's position, route, shape, lane, count, jobs.
-- A job is a reference and a record, and a group's jobs are on one page. By shape, the group then has for each job:
-- plain, nothing; keyed, its key; named, its ID; other, a delay, or if negative, the moment to run at.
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

-- Defining a function costs as much as storing a job, so those that plain jobs do not need are defined on demand.
local admit_job, line_up, scoped_key
local function define_admit()
  --#include admit
  admit_job, line_up, scoped_key = admit, join_line, scoped
end

-- store_simple stores the jobs of a group that fit, with one command, and queues them.
local function store_simple(t, lane, count, keyed)
  local values, at, fitting = ARGV, argument - 1, max(0, min(count, t.policy.backlog - backlog(t)))
  for i = fitting + 1, count do refuse(i, 'full', int(t.policy.backlog)) end
  if fitting == 0 then return end
  call('HSET', home .. 'page:' .. sub(values[at + 2], 1, 13), unpack(values, at + 2, at + 2 * fitting + 1))
  meta.enqueued = meta.enqueued + fitting
  if keyed then
    local job = { lane = lane }
    for i = 1, fitting do
      job.ref, job.key = values[at + 2 * i], values[argument + 2 * count + i]
      line_up(t, job, now)
    end
  else
    local refs = arrivals(t, lane, fitting)
    local length = #refs
    for i = 1, fitting do refs[length + i] = values[at + 2 * i] end
  end
end

-- take_ids gives the jobs of a named group their IDs with one command, unless any of them would be refused.
local function take_ids(t, count)
  if backlog(t) + count > t.policy.backlog then return false end
  local values, ids, seen = ARGV, {}, {}
  for i = 1, count do
    local id = values[argument + 2 * count + i]
    if seen[id] then return false end
    ids[2 * i - 1], ids[2 * i], seen[id] = scoped_key('id:', t.name, id), values[argument + 2 * i - 1], true
  end
  return call('MSETNX', unpack(ids)) == 1
end

local function store_other(t, count, timed)
  local values, limit = ARGV, t.policy.backlog
  for i = 1, count do
    local at, wait = argument + 2 * i, timed and tonumber(values[argument + 2 * count + i]) or 0
    local reason, detail = admit_job(t, values[at - 1], values[at], wait < 0 and -wait or now + wait, limit)
    if reason then refuse(i, reason, detail) end
  end
end

for _ = 1, next_number() do
  local t, route, shape = tenant(names[next_number()]), next_text(), next_text()
  local lane, count, spread = next_number(), next_number(), t.policy.placement == SPREAD
  if shape ~= 'plain' and not admit_job then define_admit() end
  if (route == 'home' and spread) or (route == 'spread' and not spread) then
    for i = 1, count do refuse(i, 'route', '-') end
  elseif shape == 'other' or (shape == 'named' and not take_ids(t, count)) then
    store_other(t, count, shape == 'other')
  else
    store_simple(t, lane, count, shape == 'keyed')
  end
  argument, position = argument + count * (shape == 'plain' and 2 or 3), position + count
end

commit()
refusals = concat(refusals, ' ')
if refusals ~= '' then call('SET', receipt_key, sequence .. ' ' .. refusals, 'PX', REMEMBER) end
return { now, refusals }
