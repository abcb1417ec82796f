-- dead_age sets the age at which consumers remove dead letters, or with 0 has them kept. Safe to repeat. O(1).
--#include admit
local age = next_text()

run_even_if_full()
call('HSET', KEYS[1], 'dead_age', age)
if age ~= '0' then wake_by(now) end
commit()
return { now }
