-- control stores the policies, or the pauses, of tenants that live on this shard alone. Safe to repeat. O(tenants).
-- Arguments: the version of the settings by which they do, 'policy' or 'pause', the tenants, a value or '' for each.
-- Replies the time and the version of the shard's settings. If that is another, nothing was stored.
--#include controls
local version, subject, names, values = next_number(), next_text(), next_list(), next_list()

if version == meta.settings then
  run_even_if_full()
  if subject == 'policy' then store_policies(names, values) else store_pauses(names, values) end
  reconsider(names)
end
return { now, meta.settings }
