-- note writes on a running job, for the consumer that holds it: that it is on trial, or its progress.
-- Arguments: the entry, the reference, 'trial' or 'progress', the progress. Safe to repeat.
-- Replies the time, then 1, or 0 if the job is no longer that consumer's.
--#include returns
local entry, ref, subject, progress = next_text(), next_text(), next_text(), next_text()

-- A run's entry is replaced when it is cut down to the job in hand.
local parts = split_entry(entry)
local kept = sub(entry, 1, parts.first - 1) .. ref .. ' ' .. parts.tenant
local job = (call('ZSCORE', key.leases, entry) or call('ZSCORE', key.leases, kept)) and load_job(ref)
if not job then return { now, 0 } end

run_even_if_full()
if job[subject] == 0 then
  job[subject] = 1
  rewrite(job)
end
if subject == 'progress' then store(ref .. '%', progress) end
flush_pages()
return { now, 1 }
