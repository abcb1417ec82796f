-- stats counts a shard's jobs. It writes nothing. O(log jobs).
-- Replies the time; waiting, running, scheduled, dead; of the waiting, those runnable and those behind a key; the
-- tenants with jobs; when the shard's pause ends; the totals enqueued, succeeded, failed, buried and recovered.
--#include meta

-- Jobs that another program pushed are waiting too, on ready or, straight after a BLMOVE, on the left of processing.
local pushed = call('LLEN', key.ready)
for index = -1, -min(pushed, 2), -1 do
  if call('LINDEX', key.ready, int(index)) == BELL then pushed = pushed - 1 end
end
for index = 0, 255 do
  local left = call('LINDEX', key.processing, int(index))
  if not left or call('ZSCORE', key.leases, left) then break end
  if left ~= BELL then pushed = pushed + 1 end
end

local due = call('ZCOUNT', key.scheduled, '-inf', int(now))
return { now, meta.waiting + meta.blocked + pushed + due, meta.running, call('ZCARD', key.scheduled) - due,
  call('ZCARD', key.dead), meta.paused > now and 0 or meta.runnable + pushed + due, meta.blocked,
  call('HLEN', key.tenants), meta.paused > now and meta.paused or 0,
  meta.enqueued, meta.succeeded, meta.failed, meta.buried, meta.recovered }
