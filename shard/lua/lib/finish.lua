-- How a job ends. release lets go of what it held up; remove deletes it; bury keeps it as a dead letter.
--#include admit

local function pass_key(t, name)
  local line = scoped('line:', t.name, name)
  local follower = call('ZPOPMIN', line)[1]
  if not follower or follower == '' then return end
  local ref = sub(follower, 1, REF)
  local record = #follower > REF + 1 and read_record(ref)
  t.blocked = t.blocked - 1
  queue_at(t, ref, byte(follower, REF + 1) - 48, record and ready_time(record) or 0)
end

-- count_in_batch counts a job once, although a redriven dead letter ends twice.
-- The outcome is 'succeeded', 'dropped', 'cancelled' or 'dead'.
local function count_in_batch(job, outcome)
  local batch = job.batch ~= '' and job.counted == 0 and load_batch(job.tenant, job.batch)
  if batch then
    local column = outcome == 'cancelled' and 'dropped' or outcome
    batch[column], job.counted = batch[column] + 1, 1
  end
end

-- release is for a job that holds its key, if it has one: any job that is neither blocked nor dead.
local function release(t, job, outcome)
  if job.key ~= '' then pass_key(t, job.key) end
  if job.batch ~= '' then count_in_batch(job, outcome) end
end

local function free_id(t, id, window)
  local name = scoped('id:', t.name, id)
  if window > 0 then call('PEXPIRE', name, int(window)) else call('DEL', name) end
end

-- A kept result is "<outcome> <ended, in ms> <length of tenant> <tenant><value>".
local function remove(t, job, outcome, value)
  erase(job.ref)
  if job.progress == 1 then erase(job.ref .. '%') end
  if job.retain > 0 then
    call('SET', home .. 'result:' .. job.ref, format('%s %d %d ', outcome, now / 1000, #t.name) .. t.name .. value,
      'PX', int(job.retain))
  end
  if job.id == '' then return end
  if job.retain > 0 then call('SET', scoped('ended:', t.name, job.id), job.ref, 'PX', int(job.retain)) end
  free_id(t, job.id, job.window)
end

local function finish(t, job, outcome, value)
  release(t, job, outcome)
  remove(t, job, outcome, value)
end

local function bury(t, job)
  release(t, job, 'dead')
  rewrite(job)
  call('ZADD', key.dead, int(now), member(job.ref, job.lane, t.name))
  t.dead, meta.buried = t.dead + 1, meta.buried + 1
  if meta.dead_age > 0 then wake_by(now + meta.dead_age) end
end

-- unbury takes a job out of the dead letters, for the caller to remove or queue.
local function unbury(t, job)
  t.dead = t.dead - call('ZREM', key.dead, member(job.ref, job.lane, t.name))
end
