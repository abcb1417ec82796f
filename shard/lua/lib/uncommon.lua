-- Lua makes each function anew on every call of a script, which takes longer than most exchanges do. So the half that
-- plain jobs do not need is defined on first use. What both halves need has to be included here, outside.
--#include entry
--#include stamp
--#include take
--#include charge
--#include commit
--#include checks
local defined = nil

local function uncommon()
  if not defined then
    --#include outcomes
    --#include upkeep
    defined = { apply_marks = apply_marks, revoke = revoke, recover = recover, flush_returns = flush_returns,
      adopt = adopt, run_timers = run_timers }
  end
  return defined
end
