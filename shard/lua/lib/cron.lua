-- A schedule lives on its tenant's home shard, so that a tick and its job are one write. Its ID is
-- "<length of tenant>:<tenant>:<name>". It is a hash of spec, zone, record, version and last (its latest tick), and a
-- member of two sorted sets: ticks, scored by its next, and names, in which all scores are 0.
--#include meta
local cron = { ticks = home .. 'cron-ticks', names = home .. 'cron-names', prefix = home .. 'cron:' }

-- append_schedules adds each schedule's ID, spec, zone, record, version, last tick and next, up to about 1 MiB.
local function append_schedules(reply, ids)
  local bytes = 0
  for _, id in ipairs(ids) do
    local fields = call('HMGET', cron.prefix .. id, 'spec', 'zone', 'record', 'version', 'last')
    reply[#reply + 1] = id
    for i = 1, 5 do reply[#reply + 1] = fields[i] or '' end
    reply[#reply + 1] = tonumber(call('ZSCORE', cron.ticks, id) or '0')
    bytes = bytes + #(fields[3] or '')
    if bytes >= 2 ^ 20 then break end
  end
  return reply
end
