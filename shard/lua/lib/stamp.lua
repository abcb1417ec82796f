-- Reads the times in a job record.
--#include base
local function six_bytes(text, at)
  local a, b, c, d, e, f = byte(text, at, at + 5)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

-- ready_time is when the job could, or can, first be claimed for its current attempt.
local function ready_time(record) return six_bytes(record, 11) * 1000 end
