-- Tracks which lanes the live workers serve.

local base = require('base')
local lane_upkeep = require('lane_upkeep')

local function unserve(worker)
  local slots = number(redis.call('HGET', K.worker(worker), 'slots'))
  for _, lane in ipairs(redis.call('SMEMBERS', K.serves(worker))) do
    if redis.call('HINCRBY', K.capacity, lane, 0 - slots) <= 0 then
      redis.call('HDEL', K.capacity, lane)
      redis.call('DEL', K.wakeups(lane))
    end
  end
  for _, served in ipairs({K.serves(worker), K.serves_singly(worker), K.serves_shared(worker)}) do
    redis.call('DEL', served)
    lane_upkeep.leave(served)
  end
  redis.call('HDEL', K.worker(worker), 'offer')
end

local function forget(worker)
  unserve(worker)
  redis.call('DEL', K.worker(worker), K.turns(worker))
  redis.call('ZREM', K.workers, worker)
end

-- Returns each lease as {id, token, whether the job is being cancelled}.
local function leases_of(worker)
  local leases = {}
  for id, token in pairs(base.read_hash(K.leases(worker))) do
    leases[#leases + 1] = {id, token, redis.call('HEXISTS', K.job(id), 'cancel')}
  end
  return leases
end

-- Returns whether a process that holds these secrets can verify what was sealed with the first secret in the list
-- `known`.
local function holds_secret(held, known)
  return string.find(held, string.match(known, '^[^,]+'), 1, true) ~= nil
end

return {
  unserve = unserve,
  forget = forget,
  leases_of = leases_of,
  holds_secret = holds_secret,
}
