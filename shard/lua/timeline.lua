-- timeline reads a stretch of the scheduled or the dead set. It writes nothing. O(count + log² jobs).
-- Arguments: the set, 1 to go backwards, the time and reference to start after, the time to stop at, how many members
-- to examine, and 1 and a tenant to keep only that tenant's.
-- Replies the time, then unless there is nothing to examine: 1 if more is left, and the reference and time of each
-- job that is kept and, last, of the last one examined.
--#include meta
--#include pages
local set, backwards = key[next_text()], next_number() == 1
local from, from_ref, stop, count = next_text(), next_text(), next_text(), next_number()
local choosy, wanted = next_number() == 1, next_text()

-- Lua's own comparison of strings follows the server's locale.
local function compare(member)
  for i = 1, REF do
    local difference = byte(member, i) - (byte(from_ref, i) or 0)
    if difference ~= 0 then return difference end
  end
  return 0
end

-- Any number of members can share a time, and the one to start after may be gone.
local low, high = call('ZCOUNT', set, '-inf', '(' .. from), call('ZCOUNT', set, '-inf', from)
while low < high do
  local middle = floor((low + high) / 2)
  local order = compare(call('ZRANGE', set, int(middle), int(middle))[1])
  if order < 0 or (order == 0 and not backwards) then low = middle + 1 else high = middle end
end

local bound = call('ZCOUNT', set, '-inf', backwards and '(' .. stop or stop)
local left = backwards and low - bound or bound - low
count = min(count, left)
if count <= 0 then return { now } end

local first = backwards and low - count or low
local members, kept = call('ZRANGE', set, int(first), int(first + count - 1)), {}
for i = 1, count do
  local each = members[backwards and count + 1 - i or i]
  if not choosy or (#each == REF + 1 + #wanted and sub(each, REF + 2) == wanted) then kept[#kept + 1] = each end
end
kept[#kept + 1] = members[backwards and 1 or count]

local reply = { now, left > count and 1 or 0 }
for i, score in ipairs(call('ZMSCORE', set, unpack(kept))) do
  reply[2 * i + 1], reply[2 * i + 2] = sub(kept[i], 1, REF), tonumber(score)
end
return reply
