-- Writes to the indexes and totals that many jobs share. Inside `during` they are gathered, so that a call which
-- changes many jobs writes each key once. Code that runs there must not read those keys.

local gathering = false
local scores, fields, sums  -- key -> member or field -> value, where `false` removes it

local function gather(changes, key, member, value)
  local of_key = changes[key]
  if of_key then of_key[member] = value else changes[key] = {[member] = value} end
end

local function zadd(key, score, member)
  if gathering then gather(scores, key, member, score) else redis.call('ZADD', key, score, member) end
end

local function zrem(key, member)
  if gathering then gather(scores, key, member, false) else redis.call('ZREM', key, member) end
end

local function hset(key, field, value)
  if gathering then gather(fields, key, field, value) else redis.call('HSET', key, field, value) end
end

local function hdel(key, field)
  if gathering then gather(fields, key, field, false) else redis.call('HDEL', key, field) end
end

local function hincrby(key, field, amount)
  if not gathering then return redis.call('HINCRBY', key, field, amount) end
  gather(sums, key, field, amount + (sums[key] and sums[key][field] or 0))
end

local function write(changes, add, remove)
  local value_first = add == 'ZADD'
  for key, of_key in pairs(changes) do
    local added, removed, count = {}, {}, 0
    for member, value in pairs(of_key) do
      if value then
        added[count + 1], added[count + 2] = value_first and value or member, value_first and member or value
        count = count + 2
      else
        removed[#removed + 1] = member
      end
    end
    if removed[1] then redis.call(remove, key, unpack(removed)) end
    if added[1] then redis.call(add, key, unpack(added)) end
  end
end

-- Lua does not roll back, so what was gathered is written even if `work` stops with an error.
local function during(work)
  if gathering then return work() end
  gathering, scores, fields, sums = true, {}, {}, {}
  local ok, failure = pcall(work)
  gathering = false
  write(scores, 'ZADD', 'ZREM')
  write(fields, 'HSET', 'HDEL')
  for key, of_key in pairs(sums) do
    for field, amount in pairs(of_key) do redis.call('HINCRBY', key, field, amount) end
  end
  if not ok then error(failure, 0) end
end

return {zadd = zadd, zrem = zrem, hset = hset, hdel = hdel, hincrby = hincrby, during = during}
