-- configure gives the shard its part of the queue's settings, unless it has these or later ones. Safe to repeat.
-- O(plans + spread tenants).
-- Arguments: the version, when the queue's pause ends, each plan's name and text, the spread tenants, their
-- policies, those of them whose pauses to store, and those pauses.
-- Replies the time, then for each spread tenant: waiting, running, backlog, dead, and when its pause ends.
--#include controls
local version, paused, listed = next_number(), next_number(), next_list()
local names, texts, pausing, ends = next_list(), next_list(), next_list(), next_list()

local function store_plans()
  local name, old = home .. 'plans', {}
  local fields = call('HGETALL', name)
  for i = 1, #fields, 2 do old[fields[i]] = fields[i + 1] end
  local same = #fields == #listed
  for i = 1, #listed, 2 do same = same and old[listed[i]] == listed[i + 1] end
  if same then return end
  call('DEL', name)
  call_each('HSET', name, listed)
  meta.recheck = 1
  wake_by(now)
end

run_even_if_full()
if version > meta.settings then
  -- Waiting consumers have to learn when the pause now ends.
  if paused ~= meta.paused then alarm = true end
  meta.settings, meta.paused = version, paused
  store_plans()
  store_policies(names, texts)
  store_pauses(pausing, ends)
end
reconsider(names)

local reply = { now }
for _, name in ipairs(names) do
  local t = tenants[name]
  for _, n in ipairs({ t.waiting, t.running, backlog(t), t.dead, t.policy.paused }) do reply[#reply + 1] = n end
end
return reply
