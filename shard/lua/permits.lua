-- permits asks the server which commands its caller may not run. It writes nothing, and runs none of them.
-- Arguments: commands, as words parted by spaces, in which K stands for a key of this slot.
-- Replies nothing if the server cannot say. Otherwise 1, then those that are denied.
if not redis.acl_check_cmd then return {} end
local reply = { 1 }

for i = 2, #ARGV do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do words[#words + 1] = word == 'K' and KEYS[2] or word end
  local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
  if not (known and allowed) then reply[#reply + 1] = ARGV[i] end
end
return reply
