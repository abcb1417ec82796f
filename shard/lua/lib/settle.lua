-- What a consumer reports about its claims: outcomes, time spent and renewals.
--#include uncommon

-- A job that takes far longer than expected says more about the next one than any average does. But a run of quick
-- jobs that lost a few milliseconds was most likely just waiting for a core.
local function revise(estimate, took, count)
  if estimate == 0 or took > 8 * estimate + 1000 then return max(1, took) end
  if took * count < 15000 then took = min(took, 2 * estimate) end
  return max(1, took + (estimate - took) * 0.75 ^ count)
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
      t.running = t.running - entry.count
      if ARGV[at + 4] == '' and meta.cancelling == 0 then
        meta.succeeded = meta.succeeded + entry.count
        erase_all(entry.text, entry.first, entry.count)
      else
        uncommon().apply_marks(t, entry, ARGV[at + 4], lease)
      end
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
