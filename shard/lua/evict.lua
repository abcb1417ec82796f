-- evict takes some of a tenant's running jobs from their consumers, which can then write nothing for them. The jobs
-- wait again. Safe to repeat. O(entries of the shard). Replies the time, then how many it took.
--#include returns
local name, entries, jobs, bytes = next_text(), {}, 0, 0

for _, text in ipairs(call('ZRANGE', key.leases, '0', '-1')) do
  local entry = sub(text, -#name - 1) == ' ' .. name and split_entry(text)
  if entry and entry.tenant == name then
    entries[#entries + 1], jobs = entry, jobs + entry.count
    for index = 1, entry.count do bytes = bytes + size_of(ref_at(entry, index)) end
    if jobs >= 256 or bytes >= 2 ^ 21 then break end
  end
end
run_even_if_full()
take_back(entries, false)
flush_returns()
commit()
return { now, jobs }
