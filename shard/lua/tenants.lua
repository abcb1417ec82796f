-- tenants describes the named tenants. It writes nothing. O(tenants named).
-- Replies the time, then for each: its state, 1 if it may have jobs on other shards, since when its oldest job has
-- waited, what keeps it from starting a job if anything does, and when that ends by itself.
--#include ages
local names, reply = next_list(), { now }

load_tenants(names)
for _, name in ipairs(names) do
  local t = tenants[name]
  local text, hold, paced = encode_tenant(t), '', at_its_rate(t)
  local count, due = allowance(t)
  if count == 0 or paced then
    hold = t.policy.paused > now and 'paused' or t.running >= t.policy.concurrency and 'capped' or 'throttled'
    due = due or now
  end
  for _, value in ipairs({ text, t.policy.placement == HOME and 0 or 1, waiting_since(t), hold, due and due < NEVER and due or 0 }) do
    reply[#reply + 1] = value
  end
end
return reply
