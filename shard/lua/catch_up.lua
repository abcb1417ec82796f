-- catch_up does a step of what a consumer would do at once: it moves to their lanes the jobs that have come due, and
-- those that another program pushed. With none, it writes nothing. It is not safe to repeat with the same page.
-- Arguments: an unused page. Replies the time, then 1 if more is left.
--#include upkeep
local function foreign(name, index)
  local element = call('LINDEX', name, index)
  return element and element ~= BELL and not call('ZSCORE', key.leases, element)
end

local pushed = call('LLEN', key.ready) > 2 or foreign(key.ready, '0') or foreign(key.ready, '-1')
for index = 0, 255 do
  if pushed or call('LINDEX', key.processing, int(index)) ~= BELL then
    pushed = pushed or foreign(key.processing, int(index))
    break
  end
end
if not pushed and first_score(key.scheduled) > now then return { now, 0 } end

run_even_if_full()
local _, more = adopt(next_text())
promote()
commit()
return { now, (more or first_score(key.scheduled) <= now) and 1 or 0 }
