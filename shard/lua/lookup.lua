-- lookup describes one job. It writes nothing.
-- Arguments: a reference, or '' with a tenant and the caller's ID.
-- Replies the time alone if there is no such job. Otherwise also its reference, its state, a detail, its record and
-- its progress. The detail is a time (scheduled, dead), the jobs ahead on its key (blocked) or its entry (running).
-- For a job that has ended the state is 'ended' and the detail is its kept result.
--#include locate
local ref, name, id = next_text(), next_text(), next_text()
local job, found = find_job(ref, name, id)

if not job then
  local result = found and call('GET', home .. 'result:' .. found)
  return result and { now, found, 'ended', result, '', '' } or { now }
end
local t = tenant(job.tenant)
local state, detail = locate(t, job)
if state == 'blocked' then detail = 1 + call('ZRANK', scoped('line:', t.name, job.key), detail) end
return { now, found, state, detail or '', job.record, job.progress == 1 and read_record(found .. '%') or '' }
