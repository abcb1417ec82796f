-- Pages are the hashes that hold job records. A reference is 16 bytes: 13 name its page, 2 its place there, and the
-- last its size class. Writes are gathered so that each page takes one command.
--#include base
local REF = 16
local page_prefix = home .. 'page:'
local page_writes, page_deletes, pages_dirty = {}, {}, false

-- size_of is an upper bound on the record's bytes: class 'a' is 1 KiB, and each later letter doubles it.
local function size_of(ref) return 2 ^ (byte(ref, REF) - 87) end

local function size_class(size)
  local class = 97
  while 2 ^ (class - 87) < size do class = class + 1 end
  return char(class)
end

local function store(ref, record)
  local page = sub(ref, 1, 13)
  local fields = page_writes[page]
  if fields then
    local count = #fields
    fields[count + 1], fields[count + 2] = ref, record
  else
    page_writes[page], pages_dirty = { ref, record }, true
  end
end

local function erase(ref) page_deletes[#page_deletes + 1], pages_dirty = ref, true end

-- each_span calls visit(key, first, last) for each stretch of refs that are on one page.
local function each_span(refs, visit)
  local first, page = 1, refs[1] and sub(refs[1], 1, 13)
  for i = 2, #refs do
    local this = sub(refs[i], 1, 13)
    if this ~= page then
      visit(page_prefix .. page, first, i - 1)
      first, page = i, this
    end
  end
  if page then visit(page_prefix .. page, first, #refs) end
end

local function flush_pages()
  if not pages_dirty then return end
  for page, fields in pairs(page_writes) do call_each('HSET', page_prefix .. page, fields) end
  each_span(page_deletes, function(page, first, last) call('HDEL', page, unpack(page_deletes, first, last)) end)
  page_writes, page_deletes, pages_dirty = {}, {}, false
end

local function read_record(ref)
  flush_pages()
  return call('HGET', page_prefix .. sub(ref, 1, 13), ref)
end

-- read_records puts the record of refs[i], or false, in into[offset + i].
local function read_records(refs, into, offset)
  flush_pages()
  each_span(refs, function(page, first, last)
    if first == last then
      into[offset + first] = call('HGET', page, refs[first])
      return
    end
    local records, shift = call('HMGET', page, unpack(refs, first, last)), offset + first - 1
    for i = 1, last - first + 1 do into[shift + i] = records[i] end
  end)
  return into
end
