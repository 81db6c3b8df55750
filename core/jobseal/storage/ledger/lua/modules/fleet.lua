-- Tracks which lanes the live workers serve.

local base = require('base')
local lane_upkeep = require('lane_upkeep')

-- Adds `slots` to the capacity of a worker's lanes. If the worker is `leaving`, a lane that is left with none is forgotten.
local function add_capacity(worker, slots, leaving)
  local capacity, changed, ended = base.read_hash(K.capacity), {}, {}
  for _, lane in ipairs(redis.call('SMEMBERS', K.serves(worker))) do
    local total = number(capacity[lane]) + slots
    if leaving and total <= 0 then
      ended[#ended + 1] = lane
      redis.call('DEL', K.wakeups(lane))
    else
      changed[#changed + 1], changed[#changed + 2] = lane, total
    end
  end
  base.call_with('HSET', K.capacity, changed)
  base.call_with('HDEL', K.capacity, ended)
end

local function serve(worker, offer)
  base.call_with('SADD', K.serves(worker), offer.lanes)
  base.call_with('SADD', K.serves_shared(worker), offer.shared)
  redis.call('SDIFFSTORE', K.serves_singly(worker), K.serves(worker), K.serves_shared(worker))
  add_capacity(worker, offer.slots)
end

local function unserve(worker)
  add_capacity(worker, 0 - number(redis.call('HGET', K.worker(worker), 'slots')), true)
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
  serve = serve,
  unserve = unserve,
  forget = forget,
  leases_of = leases_of,
  holds_secret = holds_secret,
}
