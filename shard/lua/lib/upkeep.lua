-- The chores that a shard may be found to need, each in a bounded step.
--#include returns
--#include checks
local STEP, STEP_BYTES = 1000, 2 ^ 21

local function due_members(name, by, count)
  return call('ZRANGEBYSCORE', name, '-inf', int(by), 'LIMIT', '0', int(count))
end

-- adopt makes tenantless jobs, on the given unused page, of what other programs pushed on ready, and of what BLMOVE
-- has since moved to the left of processing. It returns how many it made, and whether any are left.
local function adopt(page)
  local payloads, bytes, budget = {}, 0, 256
  local function keep(payload, at)
    budget = budget - 1
    if payload ~= BELL then
      table.insert(payloads, at, payload)
      bytes = bytes + #payload
    end
  end
  while budget > 0 and bytes < STEP_BYTES do
    local left = call('LINDEX', key.processing, '0')
    if not left or call('ZSCORE', key.leases, left) then break end
    call('LTRIM', key.processing, '1', '-1')
    keep(left, 1)
  end
  local length = call('LLEN', key.ready)
  while length > 0 and budget > 0 and bytes < STEP_BYTES do
    keep(call('RPOP', key.ready), #payloads + 1)
    length = length - 1
  end
  for i, payload in ipairs(payloads) do
    local record = bare_record(payload)
    local ref = page .. format('%02x', i - 1) .. size_class(#record)
    store(ref, record)
    push_back(tenant(''), 2, ref)
  end
  meta.enqueued = meta.enqueued + #payloads
  return #payloads, budget == 0 or bytes >= STEP_BYTES
end

-- recover takes back the claims whose leases had expired when they came into doubt.
local function recover()
  local entries, jobs, bytes = {}, 0, 0
  for i, text in ipairs(due_members(key.leases, meta.doubted, 256)) do
    entries[i] = split_entry(text)
    for index = 1, entries[i].count do bytes = bytes + size_of(ref_at(entries[i], index)) end
    jobs = jobs + entries[i].count
    if jobs >= STEP or bytes >= STEP_BYTES then break end
  end
  take_back(entries, true)
end

local function promote()
  local members, names = due_members(key.scheduled, now, STEP), {}
  if #members == 0 then return end
  call('ZREMRANGEBYRANK', key.scheduled, '0', int(#members - 1))
  for i, each in ipairs(members) do names[i] = sub(each, REF + 2) end
  load_tenants(names)
  for i, each in ipairs(members) do
    local t = tenant(names[i])
    t.scheduled = t.scheduled - 1
    push_back(t, byte(each, REF + 1) - 48, sub(each, 1, REF))
  end
end

-- unpark touches the tenants whose time has come, which is enough to have them placed again. After a plan has
-- changed, meta.recheck is one more than a ZSCAN cursor with which to touch all the others.
local function unpark()
  local names = due_members(key.parked, now, 256)
  if meta.recheck > 0 then
    local scan = call('ZSCAN', key.parked, int(meta.recheck - 1), 'COUNT', '256')
    meta.recheck = scan[1] == '0' and 0 or tonumber(scan[1]) + 1
    for i = 1, #scan[2], 2 do names[#names + 1] = scan[2][i] end
  end
  for first = 1, #names, STEP do load_tenants({ unpack(names, first, min(#names, first + STEP - 1)) }) end
  for _, name in ipairs(names) do tenant(name) end
end

local function expire_dead()
  local bytes = 0
  for _, each in ipairs(due_members(key.dead, now - meta.dead_age, 256)) do
    local t, job = tenant(sub(each, REF + 2)), load_job(sub(each, 1, REF))
    t.dead = t.dead - call('ZREM', key.dead, each)
    if job then remove(t, job, 'dead', job.error) end
    bytes = bytes + size_of(each)
    if bytes >= STEP_BYTES then break end
  end
end

-- run_timers does what has come due, and finds when something next is.
local function run_timers()
  flush()
  promote()
  unpark()
  if meta.dead_age > 0 then expire_dead() end
  flush()
  meta.due = 0
  wake_by(meta.recheck > 0 and now or min(first_score(key.scheduled), first_score(key.parked)))
  if meta.dead_age > 0 then wake_by(first_score(key.dead) + meta.dead_age) end
end
