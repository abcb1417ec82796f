-- beat runs on the hub. It lists a consumer among the queue's live ones, or with a life of 0 removes it, and passes
-- on which shards have more work than their consumers can take. Safe to repeat. O(log consumers + shards).
-- Arguments: the consumer, its life, its description, its crowded shards.
-- Replies the time, the consumer's rank, the number of consumers, and the shards that were crowded just now.
--#include base
local id, life, description, crowded = next_text(), next_number(), next_text(), next_list()
local ranks, expiries, consumers = home .. 'ranks', home .. 'expiries', home .. 'consumers'
local shards, help = home .. 'crowded', home .. 'help'

run_even_if_full()
call('DEL', home .. 'helped')
call('ZADD', expiries, int(now + life), id)
call('ZADD', ranks, '0', id)
call('HSET', consumers, id, description)

local gone = call('ZRANGEBYSCORE', expiries, '-inf', int(now), 'LIMIT', '0', '1000')
call_each('ZREM', expiries, gone)
call_each('ZREM', ranks, gone)
call_each('HDEL', consumers, gone)
for _, name in ipairs({ ranks, expiries, consumers }) do call('PEXPIRE', name, '60000') end

if #crowded > 0 then
  for _, shard in ipairs(crowded) do call('ZADD', shards, int(now), shard) end
  -- Each element wakes one idle consumer, which asks for help in turn if it too fills up.
  for _ = call('LLEN', help) + 1, 16 do call('RPUSH', help, '') end
  call('PEXPIRE', shards, '1000')
  call('PEXPIRE', help, '1000')
end
return { now, call('ZRANK', ranks, id) or 0, call('ZCARD', ranks),
  unpack(call('ZRANGEBYSCORE', shards, int(now - 1e6), '+inf')) }
