-- establish records a shard's layout, unless it has one. Safe to repeat. O(1).
-- Arguments: the number of shards, this shard's index.
--#include base
run_even_if_full()
if call('HSETNX', KEYS[1], 'layout', ARGV[1]) == 1 then
  call('HSET', KEYS[1], 'shards', ARGV[2], 'index', ARGV[3])
end
return { now }
