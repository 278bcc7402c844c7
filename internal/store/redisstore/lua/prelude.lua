-- The start of every script. ARGV[1] is the time in Unix milliseconds, or empty
-- for the server's clock; ARGV[2] is the channel for wake-ups. Redis cannot undo
-- a script, so each one decides before it writes.
local call = redis.call

local now = tonumber(ARGV[1])
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- next_number returns a number that the store has not used before.
local function next_number()
  return call('INCR', 'retrial:sequence')
end

local function refuse(code)
  return redis.error_reply('RETRIAL ' .. code)
end
