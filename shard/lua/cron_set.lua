-- cron_set stores a schedule. If its spec and zone are as they were, so is its next tick. Safe to repeat.
-- Arguments: the ID, spec, zone, record, a new version, the first tick. O(log schedules).
-- Replies the time; and, having stored nothing, the time after which the first tick must come, if it does not.
--#include cron
local id, spec, zone, record, version, first = next_text(), next_text(), next_text(), next_text(), next_text(), next_number()
local SLACK = 5e6

local was = call('HMGET', cron.prefix .. id, 'spec', 'zone', 'last')
local retimed, last = was[1] ~= spec or was[2] ~= zone, tonumber(was[3] or '0')
if retimed and first <= max(last, now - SLACK) then return { now, max(last, now) } end

call('HSET', cron.prefix .. id, 'spec', spec, 'zone', zone, 'record', record, 'version', version)
call('ZADD', cron.names, '0', id)
if retimed then call('ZADD', cron.ticks, int(first), id) end
return { now }
