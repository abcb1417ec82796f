-- wipe is one step in deleting a shard or a hub. Each is safe to repeat. O(page).
--   close   makes every other script refuse the shard, so that nothing is stored among keys that are going.
--   keys    takes a SCAN cursor and a pattern, and deletes a page of keys. It replies the next cursor and their number.
--   linger  lets a closed shard open by itself, in case the last step never comes.
--   end     deletes the keys that others look for, or write without a script.
--#include base
local step = next_text()
local last = { [KEYS[1]] = true, [home .. 'ready'] = true, [home .. 'processing'] = true }

run_even_if_full()
if step == 'close' then
  call('HSET', KEYS[1], 'layout', 'deleting')
  call('PERSIST', KEYS[1])
elseif step == 'keys' then
  local scan, doomed = call('SCAN', next_text(), 'MATCH', next_text(), 'COUNT', '1000'), {}
  for _, each in ipairs(scan[2]) do
    if not last[each] then doomed[#doomed + 1] = each end
  end
  if #doomed > 0 then call('UNLINK', unpack(doomed)) end
  return { now, scan[1], #doomed }
elseif step == 'linger' then
  call('UNLINK', home .. 'ready', home .. 'processing')
  call('EXPIRE', KEYS[1], '60')
elseif next_text() == 'hub' then
  call('UNLINK', KEYS[1], home .. 'settings')
elseif call('HGET', KEYS[1], 'layout') == 'deleting' then
  call('UNLINK', KEYS[1], home .. 'ready', home .. 'processing')
end
return { now }
