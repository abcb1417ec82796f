-- A lane is a tenant's waiting references of one priority: 1 is high, 2 normal, 3 low. It is a chain of numbered
-- lists, each short enough to migrate quickly. t.lanes holds each lane's first and last number, and is nil while
-- only list 0 of the normal lane is in use.
--#include pages
local SEGMENT = 8192

local function lane_key(t, lane, side)
  if not t.lanes then
    if lane == 2 then return home .. 'lane:2:0:' .. t.name end
    t.lanes = { 0, 0, 0, 0, 0, 0 }
  end
  return home .. 'lane:' .. lane .. ':' .. t.lanes[2 * lane - 1 + side] .. ':' .. t.name
end

local function count_waiting(t, count)
  if t.waiting == 0 then t.since = floor(now / 1000) end
  t.waiting = t.waiting + count
end

-- arrivals returns the array on which a caller appends references for the back of a lane, having counted them.
local function arrivals(t, lane, count)
  count_waiting(t, count)
  t.arriving = t.arriving or {}
  t.arriving[lane] = t.arriving[lane] or {}
  return t.arriving[lane]
end

local function push_back(t, lane, ref)
  local refs = arrivals(t, lane, 1)
  refs[#refs + 1] = ref
end

local function flush_lanes(t)
  if not t.arriving then return end
  for lane, refs in pairs(t.arriving) do
    local name = lane_key(t, lane, 1)
    if call_each('RPUSH', name, refs) >= SEGMENT then
      t.lanes = t.lanes or { 0, 0, 0, 0, 0, 0 }
      t.lanes[2 * lane] = t.lanes[2 * lane] + 1
    end
  end
  t.arriving = nil
end

-- push_front moves refs[first..] to the front of a lane, in order, and out of refs. The caller counts them.
local function push_front(t, lane, refs, first)
  local reversed = {}
  for i = #refs, first, -1 do reversed[#reversed + 1], refs[i] = refs[i], nil end
  call_each('LPUSH', lane_key(t, lane, 0), reversed)
end

local function pop_front(t, count)
  flush_lanes(t)
  for lane = t.lanes and 1 or 2, t.lanes and 3 or 2 do
    while true do
      local refs = call('LPOP', lane_key(t, lane, 0), int(count))
      if refs and refs[1] then return refs, lane end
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

-- drop_lanes forgets the lanes of a tenant that has no waiting job, with any orphans in them.
local function drop_lanes(t)
  if t.orphans > 0 then
    t.lanes = t.lanes or { 0, 0, 0, 0, 0, 0 }
    for lane = 1, 3 do
      for segment = t.lanes[2 * lane - 1], t.lanes[2 * lane] do
        t.lanes[2 * lane - 1] = segment
        call('UNLINK', lane_key(t, lane, 0))
      end
    end
  end
  t.lanes, t.orphans = nil, 0
end
