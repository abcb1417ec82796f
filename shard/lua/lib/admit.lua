-- How a job enters the shard: past its ID, its batch and its tenant's backlog limit, then behind its key, into the
-- schedule or into a lane.
--#include record
--#include commit
local scheduling, batches, admitting = {}, {}, {}
local END_OF_LINE = '9007199254740992'

-- The length keeps ('ab', 'c') apart from ('a', 'bc'). Lua is slow to turn it into text, so that is done once.
local scopes = {}

local function scoped(kind, name, text)
  if not scopes[name] then scopes[name] = #name .. ':' .. name .. ':' end
  return home .. kind .. scopes[name] .. text
end

-- member is how a job appears in the scheduled and dead sorted sets.
local function member(ref, lane, name) return ref .. char(48 + lane) .. name end

local function flush_schedule()
  if not scheduling[1] then return end
  call_each('ZADD', key.scheduled, scheduling)
  scheduling = {}
end

local function queue_at(t, ref, lane, due)
  if due <= now then return push_back(t, lane, ref) end
  local count = #scheduling
  scheduling[count + 1], scheduling[count + 2] = int(due), member(ref, lane, t.name)
  t.scheduled = t.scheduled + 1
  wake_by(due)
end

-- A key's line is a sorted set of the jobs behind the one that holds the key, ended by the member ''. It exists
-- exactly while the key is held. A member that ends in '+' has a time of its own to wait for.
local function join_line(t, job, due)
  if job.key ~= '' then
    local line = scoped('line:', t.name, job.key)
    -- One command is enough if it guesses right: that the key is held if any of the tenant's has a line, and else not.
    if t.blocked > 0 or call('ZADD', line, END_OF_LINE, '') == 0 then
      local follower = member(job.ref, job.lane, due > now and '+' or '')
      meta.order = meta.order + 1
      if call('ZADD', line, END_OF_LINE, '', int(meta.order), follower) == 1 then
        t.blocked = t.blocked + 1
        return
      end
      call('ZREM', line, follower)
    end
  end
  queue_at(t, job.ref, job.lane, due)
end

-- A batch is a hash of tenant, total, succeeded, dropped, dead and state, and until it is finished, the reference
-- and record of its finishing job. load_batch returns nil if there is none.
local OPEN, SEALED, FINISHED = 0, 1, 2

local function load_batch(name, id)
  id = scoped('batch:', name, id)
  if batches[id] == nil then
    local f = call('HMGET', id, 'tenant', 'total', 'succeeded', 'dropped', 'dead', 'state')
    batches[id] = f[1] and { tenant = f[1], total = tonumber(f[2]), succeeded = tonumber(f[3]),
      dropped = tonumber(f[4]), dead = tonumber(f[5]), state = tonumber(f[6]) } or false
  end
  return batches[id] or nil
end

-- admit stores a job that becomes ready at due. It returns nothing, or why not: 'duplicate' and the reference that
-- has the ID, 'batch' if its batch is not open, or 'full' if the tenant's backlog has reached limit.
local function admit(t, ref, record, due, limit)
  local job = parse(ref, record, admitting, t.name)
  local batch = job.batch ~= '' and load_batch(t.name, job.batch)
  local reason = nil
  if job.batch ~= '' and not (batch and batch.state == OPEN) then
    reason = 'batch'
  elseif limit < NEVER and backlog(t) >= limit then
    reason = 'full'
  end
  if job.id ~= '' then
    local id = scoped('id:', t.name, job.id)
    local holder = (reason or call('SETNX', id, ref) == 0) and call('GET', id)
    if holder then return 'duplicate', holder end
  end
  if reason then return reason, int(limit) end

  if batch then batch.total = batch.total + 1 end
  if due > now and job.key ~= '' then
    -- The line reads this time back, so it must come from Redis's clock and not the producer's estimate of it.
    with_status(job).ready = due
    rewrite(job)
  else
    store(ref, record)
  end
  meta.enqueued = meta.enqueued + 1
  join_line(t, job, due)
end

-- save_batches stores the counts, and enqueues the finishing job of a sealed batch whose jobs have all ended.
-- A batch expires after a week with no job to wait for, so one that is never sealed does not stay for ever.
local function save_batches()
  for name, batch in pairs(batches) do
    if batch and batch.state ~= FINISHED then
      local idle = batch.succeeded + batch.dropped + batch.dead >= batch.total
      if batch.state == SEALED and idle then
        local finisher = call('HMGET', name, 'ref', 'record', 'delay')
        if finisher[1] then
          local due = now + tonumber(finisher[3])
          local record = sub(finisher[2], 1, 10) .. as_bytes(floor(due / 1000), 6) .. sub(finisher[2], 17)
          admit(tenant(batch.tenant), finisher[1], record, due, NEVER)
        end
        batch.state = FINISHED
        call('HDEL', name, 'ref', 'record', 'delay')
      end
      call('HSET', name, 'total', int(batch.total), 'succeeded', int(batch.succeeded), 'dropped', int(batch.dropped),
        'dead', int(batch.dead), 'state', int(batch.state))
      if idle then call('EXPIRE', name, '604800') else call('PERSIST', name) end
    end
  end
  batches = {}
end

flush_admitted = function()
  save_batches()
  flush_pages()
  flush_schedule()
end
