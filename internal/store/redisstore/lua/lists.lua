-- retrial:lists           sorted set of every name, all with score 0
-- retrial:list:NAME       list of ID, NUL, value
-- retrial:list-ids:NAME   set of its IDs
local op = {}

function op.append(name, id, value, fence_queue, fence_id, token)
  if fence_queue and not held(fence_queue, fence_id, token) then return refuse('lease-lost') end
  if call('SADD', 'retrial:list-ids:' .. name, id) == 0 then return 0 end
  call('RPUSH', 'retrial:list:' .. name, id .. '\0' .. value)
  call('ZADD', 'retrial:lists', 0, name)
  return 1
end

function op.delete(name)
  call('UNLINK', 'retrial:list:' .. name, 'retrial:list-ids:' .. name)
  return call('ZREM', 'retrial:lists', name)
end
