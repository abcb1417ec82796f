-- claims replies the time and the shard's leased entries. It writes nothing. O(entries).
--#include meta
local reply = call('ZRANGE', key.leases, '0', '-1')
table.insert(reply, 1, now)
return reply
