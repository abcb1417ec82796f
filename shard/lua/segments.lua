-- segments reads whole lists of lanes, each at one instant, until it has read a list's worth. It writes nothing.
-- Arguments: a count, then for each list its tenant, lane and number.
-- Replies the time, then the references of each list that it read, joined.
--#include meta
--#include lanes
local reply, read = { now }, 0

for i = 1, next_number() do
  local name, lane, n = next_text(), next_number(), next_number()
  local refs = call('LRANGE', lane_key({ name = name, lanes = { n, n, n, n, n, n } }, lane, 0), '0', '-1')
  reply[i + 1], read = concat(refs), read + #refs
  if read >= SEGMENT / 2 then break end
end
return reply
