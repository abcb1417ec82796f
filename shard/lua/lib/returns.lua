-- How claimed jobs go back: handed back, cancelled, or taken from an owner that has gone.
--#include entry
--#include finish
--#include take
--#include charge
local MAX_LOSSES_ON_TRIAL = 3
local returning, cancelled = {}, nil

-- take_cancellation says whether the job was cancelled while it ran, and forgets that it was.
local function take_cancellation(ref)
  if meta.cancelling == 0 then return false end
  if not cancelled then
    cancelled = {}
    for _, each in ipairs(call('SMEMBERS', home .. 'cancelling')) do cancelled[each] = true end
  end
  if not cancelled[ref] then return false end
  meta.cancelling, cancelled[ref] = meta.cancelling - call('SREM', home .. 'cancelling', ref), nil
  return true
end

-- reopen loads a claimed job that is not done with. It returns nil if it has been cancelled or deleted.
local function reopen(t, ref)
  local job = load_job(ref)
  if take_cancellation(ref) and job then return finish(t, job, 'cancelled', '') end
  return job
end

-- give_back queues a job for the front of its lane. Callers go in claim order, then call flush_returns.
local function give_back(t, job)
  if job.trial == 1 then
    job.trial = 0
    rewrite(job)
  end
  returning[t] = returning[t] or { {}, {}, {} }
  table.insert(returning[t][job.lane], job.ref)
end

local function flush_returns()
  for t, lanes in pairs(returning) do
    for lane, refs in ipairs(lanes) do
      if #refs > 0 then
        count_waiting(t, #refs)
        push_front(t, lane, refs, 1)
      end
    end
  end
  returning = {}
end

-- A loss is no attempt. It counts against a job only if a consumer had put that job on trial.
local function count_loss(t, job)
  job.losses, job.strikes, job.trial = job.losses + 1, job.strikes + job.trial, 0
  meta.recovered = meta.recovered + 1
  if job.strikes < MAX_LOSSES_ON_TRIAL then
    rewrite(job)
    return give_back(t, job)
  end
  job.error = 'its consumer died or lost its lease ' .. job.losses .. ' times; the job may be what kills it'
  bury(t, job)
end

-- take_back ends claims without their owner, oldest first, and counts a loss for each job if the lease ran out.
local function take_back(entries, expired)
  table.sort(entries, function(a, b) return tonumber(a.order) < tonumber(b.order) end)
  for _, entry in ipairs(entries) do
    call('LREM', processing_key(entry.list), '1', entry.text)
    call('ZREM', key.leases, entry.text)
    local t = tenant(entry.tenant)
    t.running = t.running - entry.count
    for index = 1, entry.count do
      local job = reopen(t, ref_at(entry, index))
      if job and expired then count_loss(t, job) elseif job then give_back(t, job) end
    end
  end
end
