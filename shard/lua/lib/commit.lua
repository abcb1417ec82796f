-- Writes out what a script has gathered.
--#include turns

-- admit.lua sets this, if the script has come to need it.
local flush_admitted = nil

-- flush makes everything that the script has done so far visible to its own reads.
local function flush()
  if flush_admitted then flush_admitted() end
  place_tenants()
end

-- commit ends a script that is not a consumer's exchange: it stores everything, and wakes a consumer if need be.
local function commit()
  flush()
  save_tenants()
  save_meta()
  if alarm or runnable() then ring() end
end
