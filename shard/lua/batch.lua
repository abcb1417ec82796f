-- batch opens, seals or reads one of a tenant's batches. Safe to repeat: opening one that exists leaves it as it is.
-- Arguments: 'open', 'seal' or 'read', the tenant, the ID; to open, the finishing job's reference or '', record, delay.
-- Replies the time alone if there is no such batch. Otherwise also its state, total, succeeded, dropped and dead. O(1).
--#include admit
local action, name, id = next_text(), next_text(), next_text()
local batch_key = scoped('batch:', name, id)

if action == 'open' and call('EXISTS', batch_key) == 0 then
  call('HSET', batch_key, 'tenant', name, 'total', '0', 'succeeded', '0', 'dropped', '0', 'dead', '0', 'state', int(OPEN))
  local ref, record, delay = next_text(), next_text(), next_text()
  if ref ~= '' then call('HSET', batch_key, 'ref', ref, 'record', record, 'delay', delay) end
end

local batch = load_batch(name, id)
if not batch then return { now } end
if action ~= 'read' then
  run_even_if_full()
  if action == 'seal' then batch.state = max(batch.state, SEALED) end
  -- WAIT confirms only what this connection has written, so a resend has to write too.
  call('HSET', batch_key, 'tenant', name)
  commit()
end
return { now, batch.state, batch.total, batch.succeeded, batch.dropped, batch.dead }
