-- records reads jobs' records. It writes nothing. O(their bytes).
-- Arguments: 1 to have whole payloads, the references.
-- Replies the time, then each record, or '' if the job is gone, and how many bytes of its payload were left out.
--#include meta
--#include record
local whole, refs = next_number() == 1, next_list()

local function skip_fields(record, at, count)
  for _ = 1, count do
    local high, low = byte(record, at, at + 1)
    at = at + 2 + high * 256 + low
  end
  return at
end

-- payload_at follows the layout in record.go.
local function payload_at(record)
  local linked = byte(record, 3)
  local at = skip_fields(record, 17, 2)
  if linked > 0 then
    local a, b, c, d, e, f = byte(record, at, at + 5)
    at = at + 6 + (a + c + e) * 256 + b + d + f
  end
  at = at + (linked > 1 and 12 or 0) + 7
  if byte(record, at - 1) == 0 then return at end
  at = skip_fields(record, at, 1) + 14
  local high, low = byte(record, at, at + 1)
  return skip_fields(record, at + 2, 2 * (high * 256 + low))
end

local reply, records = { now }, read_records(refs, {}, 0)
for i = 1, #refs do
  local record = records[i] or ''
  local kept = (whole or #record <= 256) and record or sub(record, 1, payload_at(record) - 1)
  reply[2 * i], reply[2 * i + 1] = kept, #record - #kept
end
return reply
