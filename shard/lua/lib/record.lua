-- Reads and rewrites the head of a job record. record.go defines the layout.
--#include pages
--#include stamp
local function as_bytes(n, width)
  local bytes = {}
  for i = width, 1, -1 do
    bytes[i] = n % 256
    n = floor(n / 256)
  end
  return char(unpack(bytes))
end

-- field returns the length-prefixed text at a position, and the position after it.
local function field(text, at)
  local high, low = byte(text, at, at + 1)
  local after = at + 2 + high * 256 + low
  return after > at + 2 and sub(text, at + 2, after - 1) or '', after
end

-- parse reads what never changes about a job, from the head of its record. A loop that keeps no job passes the same
-- table each time, and the tenant's name, because making them costs more than the rest.
local function parse(ref, record, job, name)
  local lane, linked, progress, _, counted, _, _, _, _, _, _, _, _, _, _, high, low = byte(record, 2, 18)
  local at = 19 + high * 256 + low
  job = job or {}
  job.ref, job.record, job.lane, job.progress, job.counted = ref, record, lane, progress, counted
  job.key, job.id, job.batch, job.window, job.retain = '', '', '', 0, 0
  if name then job.tenant, at = name, at + 2 + #name else job.tenant, at = field(record, at) end
  if linked > 0 then
    local a, b, c, d, e, f = byte(record, at, at + 5)
    local id_at = at + 6 + a * 256 + b
    local batch_at = id_at + c * 256 + d
    if a + b > 0 then job.key = sub(record, at + 6, id_at - 1) end
    at = batch_at + e * 256 + f
    if c + d > 0 then job.id = sub(record, id_at, batch_at - 1) end
    if e + f > 0 then job.batch = sub(record, batch_at, at - 1) end
    if linked > 1 then job.window, job.retain = six_bytes(record, at), six_bytes(record, at + 6) end
  end
  return job
end

-- with_status adds the fields that rewrite stores.
local function with_status(job)
  local trial, _, losses, strikes, high, low = byte(job.record, 5, 10)
  job.trial, job.losses, job.strikes, job.attempts = trial, losses, strikes, high * 256 + low
  job.ready = ready_time(job.record)
  job.error, job.rest = field(job.record, 17)
  return job
end

-- load_job returns nil for a job that no longer exists.
local function load_job(ref)
  local record = read_record(ref)
  return record and with_status(parse(ref, record)) or nil
end

local function rewrite(job)
  store(job.ref, sub(job.record, 1, 3) .. char(job.progress, job.trial, job.counted, min(job.losses, 255), job.strikes)
    .. as_bytes(min(job.attempts, 65535), 2) .. as_bytes(math.ceil(job.ready / 1000), 6) .. as_bytes(#job.error, 2)
    .. job.error .. sub(job.record, job.rest))
end

-- bare_record makes a tenantless job of a payload that another program pushed.
local function bare_record(payload)
  local stamp = as_bytes(floor(now / 1000), 6)
  return char(1, 2, 0, 0, 0, 0, 0, 0, 0, 0) .. stamp .. char(0, 0, 0, 0) .. stamp .. char(0) .. payload
end
