-- act cancels jobs or runs them now. Safe to repeat, in that a job is cancelled once. O(jobs named).
--   cancel  deletes a job in any state. A running one is marked, and ends when its consumer lets go of it.
--   run     queues a scheduled job, frees a blocked one of its delay, and redrives a dead letter with new attempts.
-- Arguments: the action, the only state to act on or '', the references. With one reference a token may follow,
-- and a resend then gets the first reply.
-- Replies the time, then the state in which it found each job: '' if it does not exist or is in another state.
--#include locate
local action, only, refs = next_text(), next_text(), next_list()
local token = next_text()
local receipt_key, REMEMBER = token and home .. 'acted:' .. token, '120000'

local function cancel(t, job, state, detail)
  if state == 'running' then
    meta.cancelling, alarm = meta.cancelling + call('SADD', home .. 'cancelling', job.ref), true
    return
  elseif state == 'dead' then
    unbury(t, job)
  elseif state == 'blocked' then
    t.blocked = t.blocked - call('ZREM', scoped('line:', t.name, job.key), detail)
    count_in_batch(job, 'cancelled')
  else
    if state == 'scheduled' then
      t.scheduled = t.scheduled - call('ZREM', key.scheduled, member(job.ref, job.lane, t.name))
    else
      t.waiting, t.orphans = t.waiting - 1, t.orphans + 1
    end
    release(t, job, 'cancelled')
  end
  remove(t, job, 'cancelled', '')
end

local function run(t, job, state)
  if state == 'running' or state == 'waiting' then return end
  job.ready = floor(now / 1000) * 1000
  if state == 'scheduled' then
    t.scheduled = t.scheduled - call('ZREM', key.scheduled, member(job.ref, job.lane, t.name))
    push_back(t, job.lane, job.ref)
  elseif state == 'dead' then
    unbury(t, job)
    job.attempts, job.losses, job.strikes = 0, 0, 0
    join_line(t, job, now)
  end
  rewrite(job)
end

run_even_if_full()
if token and call('PEXPIRE', receipt_key, REMEMBER) == 1 then return { now, call('GET', receipt_key) } end
local reply = { now }
for i, ref in ipairs(refs) do
  local job = load_job(ref)
  reply[i + 1] = ''
  if job then
    local t = tenant(job.tenant)
    local state, detail = locate(t, job)
    if only == '' or only == state then
      reply[i + 1] = state
      if action == 'cancel' then cancel(t, job, state, detail) else run(t, job, state) end
    end
  end
end
commit()
if token then call('SET', receipt_key, reply[2], 'PX', REMEMBER) end
return reply
