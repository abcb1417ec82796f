-- amend runs on the hub, and changes the queue's settings if they are still at the version that the caller read.
-- Safe to repeat. O(their size).
-- Arguments: that version, the new text or '' to keep it, when the settings are next due to be tended.
-- Replies the time alone if there is no such queue. Otherwise also 1 if it made the change, the version and the text.
--#include base
local name, expected, text, due = home .. 'settings', next_text(), next_text(), next_text()
if call('EXISTS', KEYS[1]) == 0 then return { now } end

local version = call('HGET', name, 'version') or '0'
local current = version == expected
run_even_if_full()
if current then call('HSET', name, 'due', due) end
if current and text ~= '' then
  -- A counter alone would repeat itself after a failover, and shards would take the new settings for the old.
  version = int(max(tonumber(version) + 1, now))
  call('HSET', name, 'text', text)
end
-- Writing even after a conflict lets WAIT confirm the settings that the caller is about to be given.
call('HSET', name, 'version', version)
return { now, current and 1 or 0, version, call('HGET', name, 'text') }
