-- consumers runs on the hub. It replies the time and each live consumer's description. It writes nothing.
--#include base
local reply = { now }

for _, id in ipairs(call('ZRANGEBYSCORE', home .. 'expiries', '(' .. int(now), '+inf')) do
  reply[#reply + 1] = call('HGET', home .. 'consumers', id) or nil
end
return reply
