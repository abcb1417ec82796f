-- census reads a page of the tenants that have jobs. It writes nothing. O(page).
-- Arguments: an HSCAN cursor. Replies the time and the next cursor, then each tenant's name and state.
--#include meta
local scan = call('HSCAN', key.tenants, next_text(), 'COUNT', '2000')

-- The first pair moves to the end, which spares a copy of them all.
local reply = scan[2]
local count = #reply
reply[count + 1], reply[count + 2] = reply[1], reply[2]
reply[1], reply[2] = now, scan[1]
return reply
