local op = {}

function op.enqueue(name, id, payload, priority, group, delay, once)
  priority, delay = tonumber(priority), tonumber(delay)
  local q = queue(name)
  local it = load(q, id)
  if not it then
    it = {id = id}
    call('ZADD', 'retrial:queues', 0, name)
  elseif it.state == 'parked' or it.state == 'done' and it.at <= now then
    unlink(q, it)
  elseif it.once > 0 then
    return 0
  else
    set_payload(q, it, payload)
    return merge(q, it, priority, delay)
  end
  it.group, it.once = group, tonumber(once)
  set_payload(q, it, payload)
  restart(q, it, priority, delay)
  return 1
end

local function until_next_change(queues)
  local soonest
  for _, want in ipairs(queues) do
    for _, state in ipairs({'delayed', 'leased'}) do
      local _, at = first(queue(want.Name), state)
      if at and (not soonest or at < soonest) then soonest = at end
    end
  end
  return soonest and soonest - now or 0
end

-- lease returns an item, or the milliseconds until a delay or lease next ends.
function op.lease(ttl, queues, groups)
  queues, groups = cjson.decode(queues), cjson.decode(groups)
  local best, best_lane, best_score
  for _, want in ipairs(queues) do
    local q = settled(want.Name)
    if want.Cap <= 0 or count(q, 'leased') < want.Cap then
      local lane, score = next_lane(q, groups)
      if lane and (not best or score < best_score) then best, best_lane, best_score = q, lane, score end
    end
  end
  if not best then return until_next_change(queues) end
  return describe(best, take(best, best_lane, tonumber(ttl)))
end

function op.extend(name, id, token, ttl)
  local q, it = held(name, id, token)
  if not it then return refuse('lease-lost') end
  unlink(q, it)
  link(q, it, 'leased', now + tonumber(ttl))
  return it.at
end

-- release makes an operation that ends a live lease; decide is given the unlinked item.
local function release(decide)
  return function(name, id, token, ...)
    local q, it = held(name, id, token)
    if not it then return refuse('lease-lost') end
    unlink(q, it)
    decide(q, it, ...)
    -- A waiter may have been held back by the cap.
    if count(q, 'ready') > 0 then signal(q) end
    return 1
  end
end

op.ack = release(function(q, it)
  if it.again then return restart(q, it, it.again.priority, it.again.delay) end
  if it.once == 0 then return erase(q, it) end
  set_payload(q, it, '')
  link(q, it, 'done', now + it.once)
end)

op.retry = release(function(q, it, delay, cause)
  if cause == '' then it.attempts = it.attempts - 1 else it.last_error = cause end
  requeue(q, it, now + tonumber(delay))
end)

op.park = release(function(q, it, cause)
  if it.again then return restart(q, it, it.again.priority, it.again.delay) end
  it.last_error = cause
  link(q, it, 'parked', now)
end)

function op.remove(name, id)
  local q = queue(name)
  local it = load(q, id)
  if not it then return 0 end
  unlink(q, it)
  erase(q, it)
  signal(q)
  return 1
end

function op.stats(name)
  local q = settled(name)
  local _, since = first(q, 'ready')
  return {count(q, 'ready'), count(q, 'delayed'), count(q, 'leased'), count(q, 'parked'),
    math.max(now - (since or now), 0)}
end

function op.inspect(name, id)
  local q = settled(name)
  local it = load(q, id)
  return it and describe(q, it) or refuse('not-found')
end

function op.items(name, state, from, to)
  local q, page = settled(name), {}
  for i, place in ipairs(call('ZRANGE', q.key .. state, from, to)) do
    page[i] = describe(q, load(q, id_of(place)))
  end
  return page
end

function op.unpark(name, id)
  local q = queue(name)
  local it = load(q, id)
  if not it or it.state ~= 'parked' then return refuse('not-found') end
  unlink(q, it)
  restart(q, it, it.priority, 0)
  return 1
end

function op.restore(name, id, payload, priority, group, once, state, attempts, last_error, enqueued, at)
  op.remove(name, id)
  local q = queue(name)
  local it = {id = id, priority = tonumber(priority), group = group, once = tonumber(once),
    attempts = tonumber(attempts), last_error = last_error, enqueued = tonumber(enqueued)}
  call('ZADD', 'retrial:queues', 0, name)
  set_payload(q, it, payload)
  link(q, it, state, tonumber(at))
  signal(q)
  return 1
end
