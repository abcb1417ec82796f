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

local function erase(ref)
  local page = sub(ref, 1, 13)
  local fields = page_deletes[page]
  if fields then fields[#fields + 1] = ref else page_deletes[page], pages_dirty = { ref }, true end
end

local function flush_pages()
  if not pages_dirty then return end
  for page, fields in pairs(page_writes) do call_each('HSET', page_prefix .. page, fields) end
  for page, fields in pairs(page_deletes) do call_each('HDEL', page_prefix .. page, fields) end
  page_writes, page_deletes, pages_dirty = {}, {}, false
end

local function read_record(ref)
  flush_pages()
  return call('HGET', page_prefix .. sub(ref, 1, 13), ref)
end

-- read_records puts the record of refs[i], or false, in into[offset + i].
local function read_records(refs, into, offset)
  flush_pages()
  local wanted, places = {}, {}
  local last, fields, indexes, count
  for i = 1, #refs do
    local ref = refs[i]
    local page = sub(ref, 1, 13)
    if page ~= last then
      last, fields, indexes = page, wanted[page], places[page]
      if not fields then
        fields, indexes = {}, {}
        wanted[page], places[page] = fields, indexes
      end
      count = #fields
    end
    count = count + 1
    fields[count], indexes[count], into[offset + i] = ref, offset + i, false
  end
  for page, names in pairs(wanted) do
    local records, at = call('HMGET', page_prefix .. page, unpack(names)), places[page]
    for i = 1, #at do into[at[i]] = records[i] end
  end
  return into
end
