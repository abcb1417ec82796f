-- take lends the caller the oldest entries of a list. They wait in the held list until they are settled, so a caller
-- that dies loses none. Only one caller has a loan at a time, which keeps the order. Safe to repeat. O(entries taken).
-- Arguments: the caller, a new token, the lease in milliseconds, 'LPOP' or 'RPOP'.
-- Replies the entries, oldest first, or none if the list is empty or another caller has the loan.
local list, held, loan = KEYS[1], KEYS[2], KEYS[3]
local caller, token, lease, pop = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local MAX_ENTRIES, MAX_BYTES = 1000, 2 ^ 21

-- Redis does not roll back, so a key of the wrong type has to fail before the first write.
local waiting, kept = redis.call('LLEN', list), redis.call('LLEN', held)
redis.call('LLEN', KEYS[4])
local borrower = redis.call('HGET', loan, 'caller')
if waiting + kept == 0 or (borrower and borrower ~= caller) then return {} end

local entries, bytes = {}, 0
if kept > 0 then
  entries = redis.call('LRANGE', held, '0', '-1')
  -- A full Redis judges a script by its first write, which must not be one that grows memory.
  redis.call('DEL', loan)
else
  while #entries < math.min(waiting, MAX_ENTRIES) and bytes < MAX_BYTES do
    local entry = redis.call(pop, list)
    entries[#entries + 1], bytes = entry, bytes + #entry
  end
  redis.call('RPUSH', held, unpack(entries))
end
redis.call('HSET', loan, 'caller', caller, 'token', token)
redis.call('PEXPIRE', loan, lease)
return entries
