-- Chooses the next jobs by turn. A turn is one run. Room is counted in thousandths of a worker.
--#include entry
--#include take
--#include charge
local MAX_JOBS, MAX_BYTES, MAX_RUN, MAX_STEPS, LARGE = 1024, 2 ^ 21, 256, 1500, 2 ^ 15
local RUN_TIME, FIRST_GUESS, MAX_ADVANCE = 1000, 10000, 500000

-- The order merges the turns sorted set, read as far as needed, with the tenants already served by this call.
local function turn_order()
  local rank, size, waiting, at, served, front = 0, 4, {}, 1, {}, 1
  local order = {}
  function order.peek()
    if at > #waiting and size > 0 then
      local names = call('ZRANGE', key.turns, int(rank), int(rank + size - 1))
      load_tenants(names)
      rank, size, waiting, at = rank + size, #names < size and 0 or min(size * 3, 128), names, 1
    end
    local t, again = tenants[waiting[at] or false], served[front]
    if again and (not t or (t.place ~= FRESH and again.tag < t.tag)) then return again end
    return t
  end
  function order.pop(t)
    if served[front] == t then served[front], front = false, front + 1 else at = at + 1 end
  end
  local function sink(t, place)
    while place > front and served[place - 1].tag > t.tag do served[place], place = served[place - 1], place - 1 end
    served[place] = t
  end
  function order.push(t) sink(t, #served + 1) end
  function order.resort()
    for place = front, #served do sink(served[place], place) end
  end
  return order
end

-- plan_run returns a tenant's likely job time, and how many of the count jobs that it may start make its next run.
local function plan_run(t, count, offer)
  local estimate = t.estimate > 0 and t.estimate or meta.estimate
  if estimate == 0 then return FIRST_GUESS, 1 end
  -- While there is plenty for every worker, a job may as well wait in a run as for a worker.
  local plenty = count == t.waiting and count * estimate > 4 * offer.horizon * max(1, offer.room / 1000)
  local length = floor((plenty and max(RUN_TIME, offer.horizon / 2) or RUN_TIME) / estimate)
  return estimate, min(count, MAX_RUN, max(1, length))
end

-- load_of is the room that a run takes. A worker can keep 1 + horizon/time runs going, in hand or on their way to it,
-- so quick runs are fetched ahead, and slow or unknown ones are not.
local function load_of(took, horizon)
  if meta.estimate == 0 or took > 100 * horizon then return 1000 end
  return math.ceil(1000 * took / (took + horizon))
end

-- claim fills the offer. It returns the runs (runs.large if any record is), all their references, the tenant
-- that is next, and any surcharge.
local function claim(offer)
  local order, runs, refs = turn_order(), {}, {}
  local room, bytes, steps, full = offer.room, 0, 0, false
  local t = order.peek()
  while t and steps < MAX_STEPS do
    local count, held = min(allowance(t), t.waiting), offer.held[t.name] or 0
    local eligible = count > 0 and (offer.headroom == 0 or held < offer.headroom)
    local estimate
    if eligible then
      estimate, count = plan_run(t, count, offer)
      if full or load_of(count * estimate, offer.horizon) > room or (t.place ~= FRESH and t.tag > offer.limit) then
        break
      end
    end
    order.pop(t)
    tenant(t.name)
    steps = steps + 1
    -- A tenant earns no credit while it is away or passed over.
    if t.place == FRESH or not eligible then t.tag = max(t.tag, meta.clock) end
    if eligible then
      local taken, lane, examined = take(t, min(count, MAX_JOBS - #refs))
      local total = #refs
      for i = 1, #taken do
        local ref = taken[i]
        local size = byte(ref, REF) == 97 and 1024 or size_of(ref)
        bytes = bytes + size
        if size > LARGE then runs.large = true end
        if bytes > MAX_BYTES and total + i > 1 then
          push_front(t, lane, taken, i)
          break
        end
        refs[total + i] = ref
      end
      count, steps, full = #taken, steps + examined, bytes >= MAX_BYTES or #refs == MAX_JOBS
      if count > 0 then
        local run = { tenant = t, refs = concat(taken), count = count, last = #refs, entry = '',
          load = load_of(count * estimate, offer.horizon), cost = count * min(estimate, MAX_ADVANCE) }
        runs[#runs + 1], room = run, max(0, room - run.load)
        if offer.headroom > 0 then offer.held[t.name] = held + 1 end
        t.waiting, t.running, t.place = t.waiting - count, t.running + count, IN_TURN
        if t.policy.rate then t.used = t.used + count end
        meta.clock = max(meta.clock, floor(t.tag))
        charge(t, run.cost)
      end
      if t.waiting > 0 then order.push(t) end
    end
    t = order.peek()
  end

  -- Jobs so quick that a whole call cannot fill the room keep those workers from tenants that could use them, for a
  -- few round trips. Billing them for that time is what lets a slow tenant in beside an instant one.
  local surcharge = 0
  if t and full and room >= 1000 then
    surcharge = min(6 * offer.horizon * room / 1000, 5000 * #refs)
    for _, run in ipairs(runs) do delay_turn(run.tenant, surcharge * run.count / #refs) end
    order.resort()
    t = order.peek()
  end
  return runs, refs, t, surcharge
end

-- lease_runs lists and leases the runs, and sets run.entry.
local function lease_runs(runs, token, lease)
  if #runs == 0 then return end
  local space, expiry, lists, leases = 1000 - call('LLEN', key.processing), int(now + lease), {}, {}
  local order = meta.order
  for i, run in ipairs(runs) do
    local list = i <= space and '0' or int(1 + floor((order + i) / 128))
    run.entry = format('%d %s %s ', order + i, list, token) .. run.refs .. ' ' .. run.tenant.name
    local entries = lists[list] or {}
    lists[list], entries[#entries + 1] = entries, run.entry
    leases[2 * i - 1], leases[2 * i] = expiry, run.entry
  end
  meta.order = order + #runs
  for list, entries in pairs(lists) do call_each('RPUSH', processing_key(list), entries) end
  call_each('ZADD', key.leases, leases)
end
