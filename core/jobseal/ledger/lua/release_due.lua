-- Make scheduled jobs ready once their time has come, fail those that did not start in time,
-- and wake the lanes of providers that may be free again.
-- Out: how many. Events: queued, failed.
--- in: limit:number
--- use: ready

local ids = redis.call('ZRANGE', K.scheduled, '-inf', now, 'BYSCORE', 'LIMIT', 0, A.limit)
for _, id in ipairs(ids) do
  redis.call('ZREM', K.scheduled, id)
  local job = load(id)
  if job and job.state == 'scheduled' then enqueue(job, {}) end
end

for _, id in ipairs(redis.call('ZRANGE', K.last_starts, '-inf', now - 1, 'BYSCORE', 'LIMIT', 0, A.limit)) do
  redis.call('ZREM', K.last_starts, id)
  local job = load(id)
  if job then expire_if_late(job) end
end

local providers = redis.call('ZRANGE', K.revisits, '-inf', now, 'BYSCORE', 'LIMIT', 0, A.limit)
local lanes = providers[1] and read_hash(K.lane_provider)
for _, name in ipairs(providers) do
  redis.call('ZREM', K.revisits, name)
  for lane, provider in pairs(lanes) do
    local id = provider == name and redis.call('ZRANGE', K.ready(lane), 0, 0)[1]
    if id then wake(lane, redis.call('HGET', K.job(id), 'kind'), redis.call('ZCARD', K.ready(lane))) end
  end
end
return #ids
