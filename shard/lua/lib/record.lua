-- Reads and rewrites the head of a job record. record.go defines the layout.
--#include pages
local function six_bytes(text, at)
  local a, b, c, d, e, f = byte(text, at, at + 5)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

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

-- ready_time is when the job could, or can, first be claimed for its current attempt.
local function ready_time(record) return six_bytes(record, 11) * 1000 end

-- parse reads what never changes about a job. It needs only the record's head.
local function parse(ref, record)
  local lane, linked, progress, _, counted = byte(record, 2, 6)
  local high, low = byte(record, 17, 18)
  local tenant, at = field(record, 19 + high * 256 + low)
  local job = { ref = ref, record = record, lane = lane, tenant = tenant, key = '', id = '', batch = '', window = 0,
    retain = 0, progress = progress, counted = counted }
  if linked > 0 then
    job.key, at = field(record, at)
    job.id, at = field(record, at)
    job.batch, at = field(record, at)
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
