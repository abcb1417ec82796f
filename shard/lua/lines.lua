-- lines finds the lines of jobs that wait behind a key, or reads them. It writes nothing. O(page).
--   find  takes a SCAN cursor and a pattern. It replies the time, the next cursor, and the lines' keys.
--   read  takes a place in the first line to start after, and the lines' keys. It replies the time, 1 if it stopped
--         short, then each job's line (by position), place and reference.
--#include meta
--#include pages
local PAGE = 2000

if next_text() == 'find' then
  local scan = call('SCAN', next_text(), 'MATCH', next_text(), 'COUNT', int(PAGE))
  return { now, scan[1], unpack(scan[2]) }
end

local after, reply, room = next_text(), { now, 0 }, PAGE
for position, line in ipairs(next_list()) do
  local found = call('ZRANGEBYSCORE', line, '(' .. after, '(' .. int(NEVER), 'WITHSCORES', 'LIMIT', '0', int(room))
  for i = 1, #found, 2 do
    local at = #reply
    reply[at + 1], reply[at + 2], reply[at + 3] = position - 1, tonumber(found[i + 1]), sub(found[i], 1, REF)
  end
  after, room = '0', room - #found / 2
  if room == 0 then
    reply[2] = 1
    break
  end
end
return reply
