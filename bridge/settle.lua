-- settle ends a loan, unless it has passed to another caller. Safe to repeat. O(entries held).
-- Arguments: the loan's token, then a mark for each entry: d is done, r is rejected, k is kept for another try.
local held, loan, rejected = KEYS[2], KEYS[3], KEYS[4]
local token, marks = ARGV[1], ARGV[2]

if redis.call('HGET', loan, 'token') ~= token then return {} end
redis.call('LLEN', rejected)
local entries = string.find(marks, '[rk]') and redis.call('LRANGE', held, '0', '-1') or {}
redis.call('DEL', held, loan)
for i, entry in ipairs(entries) do
  local mark = string.sub(marks, i, i)
  if mark ~= 'd' then redis.call('RPUSH', mark == 'r' and rejected or held, entry) end
end
return {}
