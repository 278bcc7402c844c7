-- retrial:records      sorted set of every key, all with score 0
-- retrial:record:KEY   hash of version and value
local op = {}

local function version_of(key)
  return tonumber(call('HGET', 'retrial:record:' .. key, 'version')) or 0
end

local function differs(wanted, found)
  return wanted ~= '-1' and tonumber(wanted) ~= found
end

function op.put(key, value, wanted)
  if differs(wanted, version_of(key)) then return refuse('conflict') end
  local version = next_number()
  call('HSET', 'retrial:record:' .. key, 'version', version, 'value', value)
  call('ZADD', 'retrial:records', 0, key)
  return version
end

function op.delete(key, wanted)
  local found = version_of(key)
  if found == 0 then return 0 end
  if differs(wanted, found) then return refuse('conflict') end
  call('UNLINK', 'retrial:record:' .. key)
  return call('ZREM', 'retrial:records', key)
end

function op.scan(command, from, to, limit)
  local page = {}
  for _, key in ipairs(call(command, 'retrial:records', from, to, 'LIMIT', 0, limit)) do
    local record = call('HMGET', 'retrial:record:' .. key, 'version', 'value')
    if record[1] then page[#page + 1] = {key, tonumber(record[1]), record[2]} end
  end
  return page
end
