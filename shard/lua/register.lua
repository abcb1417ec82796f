-- register adds a queue's name to the set of a prefix's queues. Safe to repeat. O(1).
--#include base
local name = next_text()

if call('SISMEMBER', KEYS[1], name) == 0 then
  run_even_if_full()
  call('SADD', KEYS[1], name)
end
return { now }
