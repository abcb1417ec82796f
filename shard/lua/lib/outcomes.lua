-- Settles jobs that need more than deleting, and claims whose replies were lost.
--#include returns
local settling = {}

local function fail(t, job, reason)
  fade(t)
  job.attempts, job.error = job.attempts + 1, reason
  t.failures, meta.failed = t.failures + 1000, meta.failed + 1
end

-- settle_job applies one of the marks that need the job's record. The marks, with the arguments that follow for each:
--   f succeeded, d dropped (head of the record, result); r retry, s snooze (delay, error); x dead (0, error);
--   w not run, so back after a wait (delay, ''); b not run, so back to the front.
local function settle_job(t, ref, mark, first, second)
  if mark == 'f' or mark == 'd' then
    if mark == 'f' then meta.succeeded = meta.succeeded + 1 end
    local outcome = take_cancellation(ref) and 'cancelled' or mark == 'f' and 'succeeded' or 'dropped'
    return finish(t, parse(ref, first, settling, t.name), outcome, second)
  end
  local job = reopen(t, ref)
  if not job then return end
  if t.used > 0 and (mark == 'b' or mark == 'w') then t.used = max(0, t.used - 1) end
  if mark == 'b' then return give_back(t, job) end
  job.trial, job.ready = 0, now + tonumber(first)
  -- If its handler returned, the job is not one that kills its process.
  if mark ~= 'w' then job.losses, job.strikes = 0, 0 end
  if mark == 'r' or mark == 'x' then fail(t, job, second) end
  if mark == 's' and second ~= '' then job.error = second end
  if mark == 'x' then return bury(t, job) end
  rewrite(job)
  queue_at(t, ref, job.lane, job.ready)
end

-- apply_marks applies a mark to each job of an entry. 'a' acknowledges a job with nothing to release, and no marks
-- means all 'a'. 'q' and 'i' acknowledge one with only a key or only an ID, which follows.
-- 'k' keeps the job, which is still running, in an entry of its own.
local function apply_marks(t, entry, marks, lease)
  local at, acknowledged, text, cancelling = entry.at + 6, 0, entry.text, meta.cancelling > 0
  for index = 1, entry.count do
    local ref, mark = ref_at(entry, index), marks == '' and 'a' or sub(marks, index, index)
    if mark == 'a' or mark == 'q' or mark == 'i' then
      acknowledged = acknowledged + 1
      erase(ref)
      if cancelling then take_cancellation(ref) end
      if mark == 'q' then pass_key(t, ARGV[at]) elseif mark == 'i' then free_id(t, ARGV[at], 0) end
      if mark ~= 'a' then at = at + 1 end
    elseif mark == 'k' then
      local kept = sub(text, 1, entry.first - 1) .. ref .. ' ' .. t.name
      t.running = t.running + 1
      call('RPUSH', processing_key(entry.list), kept)
      call('ZADD', key.leases, int(now + lease), kept)
    elseif mark == 'b' then
      settle_job(t, ref, mark)
    else
      settle_job(t, ref, mark, ARGV[at], ARGV[at + 1])
      at = at + 2
    end
  end
  meta.succeeded = meta.succeeded + acknowledged
end

-- revoke takes back what was claimed under tokens whose replies never arrived. O(entries of the shard).
local function revoke(tokens)
  local wanted, entries = {}, {}
  for _, token in ipairs(tokens) do wanted[token] = true end
  for _, entry in ipairs(call('ZRANGE', key.leases, '0', '-1')) do
    if wanted[string.match(entry, '^%d+ %d+ (%S+)')] then entries[#entries + 1] = split_entry(entry) end
  end
  take_back(entries, false)
end
