-- What a consumer reports about its claims: outcomes, time spent, renewals, and replies that it never got.
--#include entries
local settling = {}

-- A job that takes far longer than expected says more about the next one than any average does. But a run of quick
-- jobs that lost a few milliseconds was most likely just waiting for a core.
local function revise(estimate, took, count)
  if estimate == 0 or took > 8 * estimate + 1000 then return max(1, took) end
  if took * count < 15000 then took = min(took, 2 * estimate) end
  return max(1, took + (estimate - took) * 0.75 ^ count)
end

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

-- settle_run applies a mark to each job of an entry. 'a' acknowledges a job with nothing to release, and no marks
-- means all 'a'. 'q' and 'i' acknowledge one with only a key or only an ID, which follows.
-- 'k' keeps the job, which is still running, in an entry of its own.
local function settle_run(t, entry, marks, lease)
  local at, acknowledged, text, cancelling = entry.at + 6, 0, entry.text, meta.cancelling > 0
  t.running = t.running - entry.count
  if marks == '' and not cancelling then
    meta.succeeded = meta.succeeded + entry.count
    return erase_all(text, entry.first, entry.count)
  end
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

-- settle reads reports of: entry, correction to its cost, jobs timed, their mean time, marks, a list of their arguments.
local function settle(lease)
  local reports, names, ended, usual = {}, {}, {}, meta.estimate
  for i = 1, next_number() do
    local entry = split_entry(next_text())
    entry.at = argument
    argument = argument + 5 + ARGV[argument + 5]
    reports[i], names[i] = entry, entry.tenant
  end
  load_tenants(names)
  for _, entry in ipairs(reports) do
    -- The fence: an entry that is gone was recovered, or was settled by a call whose reply was lost.
    if call('LREM', processing_key(entry.list), '1', entry.text) == 1 then
      local t, at = tenant(entry.tenant), entry.at
      local timed, took = tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3])
      ended[#ended + 1] = entry.text
      charge(t, tonumber(ARGV[at + 1]))
      if timed > 0 then
        t.estimate = revise(t.estimate, took, timed)
        -- The shard's estimate stands in for that of a new tenant, so no one run may move it far.
        usual = usual == 0 and max(1, took) or usual + (min(max(1, took), 4 * usual) - usual) / 4
      end
      settle_run(t, entry, ARGV[at + 4], lease)
    end
  end
  meta.estimate = math.ceil(usual)
  call_each('ZREM', key.leases, ended)
end

-- charge_overruns reads: tenant, more cost for its jobs that are still running, the age of the oldest.
local function charge_overruns()
  for _ = 1, next_number() do
    local t, cost, age = tenant(next_text()), next_number(), next_number()
    if t.running > 0 then
      charge(t, cost)
      if age > max(10000, 4 * t.estimate) then t.estimate = age end
    end
  end
end

-- renew extends the entries' leases, even expired ones, and returns the positions of those that were recovered.
local function renew(entries, lease)
  local lost, renewed, expiry = {}, {}, int(now + lease)
  if #entries == 0 then return lost end
  local scores = call('ZMSCORE', key.leases, unpack(entries))
  for i, entry in ipairs(entries) do
    if scores[i] then
      renewed[#renewed + 1] = expiry
      renewed[#renewed + 1] = entry
    else
      lost[#lost + 1] = i - 1
    end
  end
  call_each('ZADD', key.leases, renewed)
  return lost
end

-- revoke takes back what was claimed under tokens whose replies never arrived. O(entries of the shard).
local function revoke(tokens)
  if #tokens == 0 then return end
  local wanted, entries = {}, {}
  for _, token in ipairs(tokens) do wanted[token] = true end
  for _, entry in ipairs(call('ZRANGE', key.leases, '0', '-1')) do
    if wanted[string.match(entry, '^%d+ %d+ (%S+)')] then entries[#entries + 1] = split_entry(entry) end
  end
  take_back(entries, false)
end
