-- Finds a job, and its state, without reading the backlog.
--#include returns
local leased = nil

-- find_job takes a reference, or if that is '', a tenant and the caller's ID. It returns the job if it exists, and
-- the reference even if it has ended.
local function find_job(ref, name, id)
  if ref == '' then ref = call('GET', scoped('id:', name, id)) or call('GET', scoped('ended:', name, id)) end
  return ref and load_job(ref) or nil, ref
end

-- holder returns the entry in which a job is running. O(entries of the shard) the first time for a tenant.
local function holder(t, ref)
  if t.running == 0 then return nil end
  leased = leased or call('ZRANGE', key.leases, '0', '-1')
  if not t.entries then
    t.entries = {}
    local ending = ' ' .. t.name
    for _, entry in ipairs(leased) do
      if sub(entry, -#ending) == ending then t.entries[#t.entries + 1] = entry end
    end
    t.joined = concat(t.entries)
  end
  if not string.find(t.joined, ref, 1, true) then return nil end
  for _, entry in ipairs(t.entries) do
    if string.find(entry, ref, 1, true) then return entry end
  end
end

-- locate returns 'scheduled' or 'dead' and a time, 'blocked' and the job's member of its line, 'running' and its
-- entry, or 'waiting'.
local function locate(t, job)
  flush_schedule()
  local name = member(job.ref, job.lane, t.name)
  local at = t.scheduled > 0 and call('ZSCORE', key.scheduled, name)
  if at then return 'scheduled', tonumber(at) end
  at = t.dead > 0 and call('ZSCORE', key.dead, name)
  if at then return 'dead', tonumber(at) end
  if job.key ~= '' and t.blocked > 0 then
    for _, ending in ipairs({ '', '+' }) do
      local follower = member(job.ref, job.lane, ending)
      if call('ZSCORE', scoped('line:', t.name, job.key), follower) then return 'blocked', follower end
    end
  end
  local entry = holder(t, job.ref)
  return entry and 'running' or 'waiting', entry
end
