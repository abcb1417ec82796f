-- purge deletes, from a page of the node's keys, what a tenant's ended jobs left on this shard: IDs, results, batches
-- and resting state. Safe to repeat. O(page).
-- Arguments: a SCAN cursor, a pattern for the shard's keys, the tenant.
-- Replies the time, the next cursor, and how many keys it deleted.
--#include admit
local cursor, pattern, name = next_text(), next_text(), next_text()
local ids, ended, batch, result = scoped('id:', name, ''), scoped('ended:', name, ''), scoped('batch:', name, ''), home .. 'result:'

local function starts(text, start) return sub(text, 1, #start) == start end

local function left_behind(each)
  -- The ID of a job that exists, enqueued since the deletion, has no expiry.
  if starts(each, ids) then return call('PTTL', each) >= 0 end
  if starts(each, result) then
    local length, rest = string.match(call('GETRANGE', each, '0', '320'), '^%a+ %d+ (%d+) (.*)$')
    return tonumber(length or '') == #name and starts(rest, name)
  end
  return starts(each, ended) or starts(each, batch) or each == home .. 'rest:' .. name
end

local scan, doomed = call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '2000'), {}
for _, each in ipairs(scan[2]) do
  if left_behind(each) then doomed[#doomed + 1] = each end
end
if #doomed > 0 then call('UNLINK', unpack(doomed)) end
return { now, scan[1], #doomed }
