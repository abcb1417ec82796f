-- An entry stands for one run: jobs of one tenant that one worker does in a row. Only quick jobs share one. It is
-- "<order> <list> <token> <references> <tenant>", an element of a processing list and, scored by its expiry, a member
-- of the leases sorted set.
--#include meta
--#include pages

-- LREM scans, so list 0, processing itself, takes only so many entries. The rest go to short numbered lists.
local function processing_key(list) return list == '0' and key.processing or key.processing .. ':' .. list end

local function split_entry(entry)
  local _, stop, order, list = string.find(entry, '^(%d+) (%d+) %S+ ')
  local gap = string.find(entry, ' ', stop + 1, true)
  return { text = entry, order = order, list = list, first = stop + 1, count = (gap - stop - 1) / REF,
    tenant = sub(entry, gap + 1) }
end

local function ref_at(entry, index)
  local at = entry.first + (index - 1) * REF
  return sub(entry.text, at, at + REF - 1)
end
