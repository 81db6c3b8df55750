-- Which lanes the live workers serve.
--- use: base

local function unserve(worker)
  local slots = number(redis.call('HGET', K.worker(worker), 'slots'))
  for _, lane in ipairs(redis.call('SMEMBERS', K.serves(worker))) do
    if redis.call('HINCRBY', K.capacity, lane, 0 - slots) <= 0 then
      redis.call('HDEL', K.capacity, lane)
      redis.call('DEL', K.wakeups(lane))
    end
  end
  redis.call('DEL', K.serves(worker))
  redis.call('HDEL', K.worker(worker), 'offer')
end

local function forget(worker)
  unserve(worker)
  redis.call('DEL', K.worker(worker), K.turns(worker))
  redis.call('ZREM', K.workers, worker)
end
