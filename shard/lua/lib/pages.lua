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

-- erase_all erases count references that stand side by side in a text.
local function erase_all(text, at, count)
  local deletes, length = page_deletes, #page_deletes
  for i = 1, count do deletes[length + i] = sub(text, at + 16 * i - 16, at + 16 * i - 1) end
  pages_dirty = true
end

-- by_page calls visit(key, names, first, last, places) until it has been given all of refs: names[first..last] are on
-- one page, and places, if not nil, has their positions in refs. A long stretch on one page is passed as it stands.
local function by_page(refs, visit)
  local scattered, first, page = {}, 1, refs[1] and sub(refs[1], 1, 13)
  for i = 2, #refs + 1 do
    local this = refs[i] and sub(refs[i], 1, 13)
    if this ~= page then
      if i - first >= 8 then
        visit(page_prefix .. page, refs, first, i - 1)
      else
        local places = scattered[page] or {}
        for place = first, i - 1 do places[#places + 1] = place end
        scattered[page] = places
      end
      first, page = i, this
    end
  end
  local names = {}
  for name, places in pairs(scattered) do
    for i = 1, #places do names[i] = refs[places[i]] end
    visit(page_prefix .. name, names, 1, #places, places)
  end
end

local function flush_pages()
  if not pages_dirty then return end
  for page, fields in pairs(page_writes) do call_each('HSET', page_prefix .. page, fields) end
  by_page(page_deletes, function(page, names, first, last) call('HDEL', page, unpack(names, first, last)) end)
  page_writes, page_deletes, pages_dirty = {}, {}, false
end

local function read_record(ref)
  flush_pages()
  return call('HGET', page_prefix .. sub(ref, 1, 13), ref)
end

-- read_records puts the record of refs[i], or false, in into[offset + i].
local function read_records(refs, into, offset)
  flush_pages()
  for i = 1, #refs do into[offset + i] = false end
  by_page(refs, function(page, names, first, last, places)
    local records = call('HMGET', page, unpack(names, first, last))
    for i = 1, last - first + 1 do into[offset + (places and places[i] or first + i - 1)] = records[i] end
  end)
  return into
end
