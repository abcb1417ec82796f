-- A lane is a tenant's waiting references of one priority: 1 is high, 2 normal, 3 low. It is a chain of numbered
-- lists, each short enough to migrate quickly. t.lanes holds each lane's first and last number, and is nil while
-- only list 0 of the normal lane is in use.
--#include base
local SEGMENT = 8192

local function lane_key(t, lane, side)
  if not t.lanes then
    if lane == 2 then return home .. 'lane:2:0:' .. t.name end
    t.lanes = { 0, 0, 0, 0, 0, 0 }
  end
  return home .. format('lane:%d:%d:', lane, t.lanes[2 * lane - 1 + side]) .. t.name
end

local function count_waiting(t, count)
  if t.waiting == 0 then t.since = floor(now / 1000) end
  t.waiting = t.waiting + count
end

-- arrivals returns the array on which a caller appends references for the back of a lane, having counted them.
local function arrivals(t, lane, count)
  count_waiting(t, count)
  local refs = t.arriving and t.arriving[lane]
  if not refs then
    refs, t.arriving = {}, t.arriving or {}
    t.arriving[lane] = refs
  end
  return refs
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
    t.orphans = 0
  end
  if t.lanes then t.lanes = nil end
end
