-- Small helpers that most scripts need.

-- With RESP3, Redis builds the table itself.
local function read_hash(key)
  redis.setresp(3)
  local reply = redis.call('HGETALL', key)
  redis.setresp(2)
  return reply.map
end

-- Calls a command with a key and a list of any length, which may be of pairs.
local function call_with(command, key, list)
  for from = 1, #list, 1000 do redis.call(command, key, unpack(list, from, math.min(from + 999, #list))) end
end

-- Returns the lowest score of a sorted set, or nil if it is empty.
local function first_score(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

-- WAIT and WAITAOF cover only what their own connection wrote. A repeated call arrives on a new connection, so it makes
-- this write. Waiting for it then also waits for the writes of the first call.
local function touch()
  redis.call('HINCRBY', K.meta, 'repeats', 1)
end

local notified = false

-- An idle scheduler polls once a second, so it must be notified of anything that is due sooner.
local function notify_scheduler(time)
  if notified or time > now + 1500 then return end
  notified = true
  redis.call('PUBLISH', K.scheduler_channel, '')
end

-- Asks the scheduler to check, by `time`, the wait queues that one limiter has throttled. With '*', it checks every
-- lane, and with '*ID' those of one lane set.
local function recheck(what, time)
  redis.call('ZADD', K.rechecks, 'LT', time, what)
  notify_scheduler(time)
end

return {
  read_hash = read_hash,
  call_with = call_with,
  first_score = first_score,
  touch = touch,
  notify_scheduler = notify_scheduler,
  recheck = recheck,
}
