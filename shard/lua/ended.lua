-- ended says whether a job has stopped, without reading its record. It writes nothing. O(log dead letters).
-- Arguments: the reference, its lane, its tenant.
-- Replies the time, then 1 if the job is gone or a dead letter.
--#include admit
local ref, lane, name = next_text(), next_number(), next_text()

local gone = call('HEXISTS', page_prefix .. sub(ref, 1, 13), ref) == 0
return { now, (gone or call('ZSCORE', key.dead, member(ref, lane, name))) and 1 or 0 }
