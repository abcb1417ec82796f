-- What every script starts with. KEYS[1] is a hash whose name ends in ":meta". KEYS[2] never exists, which makes a
-- migrating slot refuse the script whole. ARGV[1] is the layout that the caller expects. Times are microseconds.
local call, unpack, tonumber, concat = redis.call, unpack, tonumber, table.concat
local byte, char, sub, format = string.byte, string.char, string.sub, string.format
local floor, min, max = math.floor, math.min, math.max

local home = sub(KEYS[1], 1, -5)
local NEVER = 2 ^ 53

local time = call('TIME')
local now = time[1] * 1e6 + time[2]

-- Lua's own conversion keeps 14 digits, which is too few for microseconds.
local function int(n) return format('%d', n) end

local argument = 1

local function next_text()
  argument = argument + 1
  return ARGV[argument]
end

local function next_number()
  argument = argument + 1
  return tonumber(ARGV[argument])
end

-- next_list reads a count, then that many arguments.
local function next_list()
  local list = {}
  for i = 1, next_number() do list[i] = next_text() end
  return list
end

-- call_each runs a variadic command over any number of values, in pieces that unpack can take. It returns the last
-- reply, or 0 if there are no values.
local function call_each(command, name, values)
  local count, reply = #values, 0
  for first = 1, count, 3000 do reply = call(command, name, unpack(values, first, min(count, first + 2999))) end
  return reply
end

local function refusal(code, text) return redis.error_reply('FAIRSHARD ' .. code .. ' ' .. text) end

-- A full Redis judges a script by its first write. After this one, which cannot grow memory, it runs to its end.
local function run_even_if_full() call('DEL', KEYS[2]) end
