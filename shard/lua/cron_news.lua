-- cron_news runs on the hub. It tells consumers which shards have had a schedule set lately, so that they need not
-- poll them all. Safe to repeat. O(shards).
-- Arguments: nothing, to read; or a shard and the schedule's version, to announce it.
-- Replies the time, and to a reader, each such shard and its latest version.
--#include base
local name, shard, version = home .. 'cron-news', next_text(), next_text()

if not shard then return { now, unpack(call('HGETALL', name)) } end
run_even_if_full()
call('HSET', name, shard, version)
call('PEXPIRE', name, '60000')
return { now }
