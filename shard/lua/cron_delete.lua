-- cron_delete removes schedules. Safe to repeat. O(schedules named × log schedules).
-- Arguments: their IDs.
--#include cron
local ids = next_list()

run_even_if_full()
for _, id in ipairs(ids) do call('DEL', cron.prefix .. id) end
call_each('ZREM', cron.ticks, ids)
call_each('ZREM', cron.names, ids)
-- WAIT confirms only what this connection has written, so a resend has to write too.
call('HSET', KEYS[1], 'layout', ARGV[1])
return { now }
