-- cron_tick enqueues the jobs of ticks that its caller has read, and reads the next that are due. Safe to repeat, and
-- for any number of callers: a tick counts only if it is still its schedule's next. O(ticks × log schedules).
-- Arguments: how many due schedules to pass over, then ticks of: ID, version, time, the next, tenant, reference, record.
-- Replies the time, the earliest tick of all or 0, then a page of the schedules that are due.
--#include controls
--#include cron
local skip, fired = next_text(), false

for _ = 1, next_number() do
  local id, version, tick, following = next_text(), next_text(), next_number(), next_text()
  local name, ref, record = next_text(), next_text(), next_text()
  if tonumber(call('ZSCORE', cron.ticks, id) or '0') == tick and call('HGET', cron.prefix .. id, 'version') == version then
    -- This first write is the one that a full Redis refuses.
    call('ZADD', cron.ticks, following, id)
    call('HSET', cron.prefix .. id, 'last', int(tick))
    admit(tenant(name), ref, record, now, NEVER)
    fired = true
  end
end
if fired then commit() end
-- Nothing else comes to every shard, busy or idle, a few times a minute.
drop_ended_pauses()

local earliest = call('ZRANGE', cron.ticks, '0', '0', 'WITHSCORES')[2]
return append_schedules({ now, tonumber(earliest or '0') },
  call('ZRANGEBYSCORE', cron.ticks, '-inf', int(now), 'LIMIT', skip, '128'))
