-- The front of a tenant's lanes, where jobs are claimed and given back.
--#include pages
--#include lanes

-- push_front moves refs[first..] to the front of a lane, in order, and out of refs. The caller counts them.
local function push_front(t, lane, refs, first)
  local reversed = {}
  for i = #refs, first, -1 do reversed[#reversed + 1], refs[i] = refs[i], nil end
  call_each('LPUSH', lane_key(t, lane, 0), reversed)
end

local function pop_front(t, count)
  flush_lanes(t)
  -- Claiming comes last in a script, so a lane that it has found empty stays so.
  for lane = t.lanes and (t.top or 1) or 2, t.lanes and 3 or 2 do
    while true do
      local refs = call('LPOP', lane_key(t, lane, 0), int(count))
      if refs and refs[1] then
        if t.lanes then t.top = lane end
        return refs, lane
      end
      if not t.lanes or t.lanes[2 * lane - 1] == t.lanes[2 * lane] then break end
      t.lanes[2 * lane - 1] = t.lanes[2 * lane - 1] + 1
    end
  end
  -- Only lanes deleted from outside can be empty while jobs are counted.
  t.waiting, t.orphans = 0, 0
  return {}, 2
end

-- take removes up to count references from the tenant's highest lane that has any, and returns them, that lane and
-- the number of references that it examined. An orphan, the reference of a cancelled job, is thrown away.
local function take(t, count)
  if t.orphans == 0 then
    local refs, lane = pop_front(t, count)
    return refs, lane, 0
  end
  local popped, lane = pop_front(t, max(count, t.among_orphans and min(t.orphans, 64) or 0))
  local refs = {}
  flush_pages()
  for _, ref in ipairs(popped) do
    if call('HEXISTS', page_prefix .. sub(ref, 1, 13), ref) == 1 then refs[#refs + 1] = ref end
  end
  t.orphans, t.among_orphans = max(0, t.orphans - (#popped - #refs)), #refs < #popped
  push_front(t, lane, refs, count + 1)
  return refs, lane, #popped
end
