-- open runs on the hub. It replies the time and the queue's format, shard count and layout epoch, or the time alone
-- if there is no such queue. Given a shard count, it first creates a queue that does not exist. Safe to repeat. O(1).
-- Arguments: the format, the shard count or 0.
--#include base
local version, shards = next_text(), next_text()

if call('EXISTS', KEYS[1]) == 0 then
  if shards == '0' then return { now } end
  call('HSET', KEYS[1], 'format', version, 'shards', shards, 'epoch', '1')
elseif shards ~= '0' then
  -- This may be a resend, and WAIT confirms only what this connection has written.
  run_even_if_full()
  call('HSET', KEYS[1], 'epoch', call('HGET', KEYS[1], 'epoch'))
end
return { now, unpack(call('HMGET', KEYS[1], 'format', 'shards', 'epoch')) }
