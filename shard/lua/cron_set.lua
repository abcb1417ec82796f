-- cron_set stores a schedule. If its spec and zone are as they were, so is its next tick. Safe to repeat.
-- Arguments: the ID, spec, zone, record, a new version, the caller's time, the first tick after that.
-- O(log schedules).
-- Replies the time; and, having stored nothing, the time to start from instead, if the caller's is unsound.
--#include cron
local id, spec, zone, record, version = next_text(), next_text(), next_text(), next_text(), next_text()
local after, first = next_number(), next_number()
local SLACK = 5e6

local was = call('HMGET', cron.prefix .. id, 'spec', 'zone', 'last')
local retimed, last = was[1] ~= spec or was[2] ~= zone, tonumber(was[3] or '0')
if retimed and (after > max(last, now) or first <= max(last, now - SLACK)) then return { now, max(last, now) } end

call('HSET', cron.prefix .. id, 'spec', spec, 'zone', zone, 'record', record, 'version', version)
call('ZADD', cron.names, '0', id)
if retimed then call('ZADD', cron.ticks, int(first), id) end
return { now }
