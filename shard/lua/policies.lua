-- policies reads the controls that a shard stores. It writes nothing.
-- Arguments: 'one' and a tenant, or 'page' and an HSCAN cursor.
-- Replies the time, then the tenant's policy and when its pause ends; or the next cursor, then tenants and policies.
--#include base
local subject, which = next_text(), next_text()

if subject == 'one' then
  local ends = call('ZSCORE', home .. 'pauses', which)
  return { now, call('HGET', home .. 'policies', which) or '', ends and tonumber(ends) or 0 }
end
local scan = call('HSCAN', home .. 'policies', which, 'COUNT', '500')
local reply = { now, scan[1] }
for i, value in ipairs(scan[2]) do reply[i + 2] = value end
return reply
