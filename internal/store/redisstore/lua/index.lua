-- retrial:queues is the sorted set of queue names. A queue's keys start with
-- retrial:queue:LENGTH:NAME: and end in
--   items        hash of ID to the item, as MessagePack
--   payload:ID   string
--   STATE        sorted set of the state's items: sequence and ID, scored by time
--   lane:LANE    the same for the ready items of one priority and group
--   ring         sorted set of lanes, scored by inverted priority, then turn
local TURNS = 2 ^ 44

local function queue(name)
  return {name = name, key = 'retrial:queue:' .. #name .. ':' .. name .. ':'}
end

local function signal(q)
  -- A user who may not publish must still be able to write.
  redis.pcall('PUBLISH', ARGV[2], q.name)
end

local function member(it) return string.format('%016.0f', it.seq) .. it.id end
local function id_of(place) return string.sub(place, 17) end
local function lane_of(it) return string.format('%03d', it.priority) .. it.group end
local function turn(it, number) return (255 - it.priority) * TURNS + number end
local function count(q, state) return call('ZCARD', q.key .. state) end

local function load(q, id)
  local data = call('HGET', q.key .. 'items', id)
  return data and cmsgpack.unpack(data)
end

local function save(q, it)
  call('HSET', q.key .. 'items', it.id, cmsgpack.pack(it))
end

local function set_payload(q, it, payload)
  if payload == '' then
    call('UNLINK', q.key .. 'payload:' .. it.id)
  else
    call('SET', q.key .. 'payload:' .. it.id, payload)
  end
end

-- link saves an item that is in no index, and enters it in those of the state.
local function link(q, it, state, at)
  it.state, it.at, it.seq = state, at, next_number()
  save(q, it)
  local place = member(it)
  call('ZADD', q.key .. state, at, place)
  if state == 'ready' then
    local lane = lane_of(it)
    call('ZADD', q.key .. 'lane:' .. lane, at, place)
    -- Waiters have been told of a lane that is in the ring already.
    if call('ZADD', q.key .. 'ring', 'NX', turn(it, it.seq), lane) == 1 then signal(q) end
  end
end

-- unlink takes an item out of its indexes.
local function unlink(q, it)
  local place = member(it)
  call('ZREM', q.key .. it.state, place)
  if it.state == 'ready' then
    local lane = lane_of(it)
    call('ZREM', q.key .. 'lane:' .. lane, place)
    if call('EXISTS', q.key .. 'lane:' .. lane) == 0 then call('ZREM', q.key .. 'ring', lane) end
  end
end

-- erase deletes an unlinked item, and with the last one the queue.
local function erase(q, it)
  set_payload(q, it, '')
  call('HDEL', q.key .. 'items', it.id)
  if call('EXISTS', q.key .. 'items') == 0 then call('ZREM', 'retrial:queues', q.name) end
end

-- first returns the ID and time of the earliest item in an index, or nil.
local function first(q, index)
  local found = call('ZRANGE', q.key .. index, 0, 0, 'WITHSCORES')
  if found[1] then return id_of(found[1]), tonumber(found[2]) end
end

-- held returns the queue and the item if the fence is a live lease.
local function held(name, id, token)
  local q = queue(name)
  local it = load(q, id)
  if it and it.state == 'leased' and it.token == tonumber(token) and it.at > now then return q, it end
end
