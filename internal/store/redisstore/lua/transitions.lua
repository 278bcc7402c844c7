-- FORGET_BATCH bounds how many done items one call forgets.
local FORGET_BATCH = 100

-- schedule links an item as ready, or as delayed until at.
local function schedule(q, it, at)
  if at <= now then return link(q, it, 'ready', at) end
  link(q, it, 'delayed', at)
  signal(q)
end

-- restart schedules an unlinked item as new work.
local function restart(q, it, priority, delay)
  it.priority, it.enqueued, it.attempts, it.last_error, it.again = priority, now, 0, '', nil
  schedule(q, it, now + delay)
end

-- requeue schedules an unlinked item whose lease ended with the work undone.
-- The next attempt also serves any further run that it was owed.
local function requeue(q, it, at)
  if it.again then it.priority, it.again = math.max(it.priority, it.again.priority), nil end
  schedule(q, it, at)
end

-- take_due unlinks and returns an item whose time in the state is up, or nil.
local function take_due(q, state)
  local id, at = first(q, state)
  if not id or at > now then return nil end
  local it = load(q, id)
  unlink(q, it)
  return it
end

-- settled returns the queue once every delay and lease that has run out is ended.
local function settled(name)
  local q = queue(name)
  for it in function() return take_due(q, 'delayed') end do
    link(q, it, 'ready', it.at)
  end
  for it in function() return take_due(q, 'leased') end do
    it.last_error = 'the lease expired'
    requeue(q, it, it.at)
  end
  for _ = 1, FORGET_BATCH do
    local it = take_due(q, 'done')
    if not it then break end
    erase(q, it)
  end
  return q
end

-- merge folds a duplicate into a waiting or leased item, and returns 1 if that adds a run.
local function merge(q, it, priority, delay)
  if it.state == 'leased' then
    local owed = it.again
    if owed then priority, delay = math.max(priority, owed.priority), math.min(delay, owed.delay) end
    it.again = {priority = priority, delay = delay}
    save(q, it)
    return owed and 0 or 1
  end
  local at = it.at
  if it.attempts == 0 or priority > it.priority then at = math.min(at, now + delay) end
  if at < it.at or priority > it.priority then
    unlink(q, it)
    it.priority = math.max(it.priority, priority)
    schedule(q, it, at)
  end
  return 0
end

local function allows(patterns, group)
  for _, pattern in ipairs(patterns) do
    if pattern == group then return true end
    if pattern:sub(-1) == '*' and group:sub(1, #pattern - 1) == pattern:sub(1, -2) then return true end
  end
  return #patterns == 0
end

-- next_lane returns the first lane in the ring that the groups allow, and its score.
local function next_lane(q, groups)
  local ring = call('ZRANGE', q.key .. 'ring', 0, #groups == 0 and 0 or -1, 'WITHSCORES')
  for i = 1, #ring, 2 do
    if allows(groups, ring[i]:sub(4)) then return ring[i], tonumber(ring[i + 1]) end
  end
end

-- take leases the first item of the lane, which then goes to the back of the ring.
local function take(q, lane, ttl)
  local it = load(q, (first(q, 'lane:' .. lane)))
  unlink(q, it)
  call('ZADD', q.key .. 'ring', 'XX', turn(it, next_number()), lane)
  -- Tokens follow the clock, so a store that lost its last writes repeats none.
  it.token = math.max((tonumber(call('GET', 'retrial:token')) or 0) + 1, now * 1000)
  call('SET', 'retrial:token', it.token)
  it.attempts = it.attempts + 1
  link(q, it, 'leased', now + ttl)
  return it
end

local function describe(q, it)
  local payload = call('GET', q.key .. 'payload:' .. it.id) or ''
  return {q.name, it.id, payload, it.priority, it.group, it.once, it.state,
    it.attempts, it.last_error, it.enqueued, it.at, it.token or 0}
end
