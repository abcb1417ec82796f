-- registry replies the time and the names of a prefix's queues, having removed the one named, if any. Safe to repeat.
--#include base
local name = next_text()

if name then call('SREM', KEYS[1], name) end
local reply = call('SMEMBERS', KEYS[1])
table.insert(reply, 1, now)
return reply
