-- settings runs on the hub, and reads the queue's settings. It writes nothing. O(their size).
-- Arguments: 1 to ask only whether they are due to be tended.
-- Replies the time, then 1 if they are due; or the time, their version and their text.
--#include base
local name = home .. 'settings'

if next_number() == 1 then
  local due = call('HGET', name, 'due')
  return { now, due and tonumber(due) <= now and 1 or 0 }
end
return { now, unpack(call('HMGET', name, 'version', 'text')) }
