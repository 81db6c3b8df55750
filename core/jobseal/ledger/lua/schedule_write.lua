-- Store a schedule's sealed `record`, remove it, or pause or resume it. Any of these starts its ticks afresh from now.
-- Out: {'ok'} or a refusal.
--- in: id record action
--- use: base

local state = cjson.decode(redis.call('HGET', K.ticks, A.id) or '{}')
if A.action == 'remove' then
  redis.call('HDEL', K.schedules, A.id)
  redis.call('HDEL', K.ticks, A.id)
else
  if A.record then
    local known = redis.call('HEXISTS', K.schedules, A.id) == 1
    if not known and redis.call('HLEN', K.schedules) >= SCHEDULES then return {'too_many_schedules', SCHEDULES} end
    redis.call('HSET', K.schedules, A.id, A.record)
  end
  if A.record or state.paused or not state.last then state.last = math.max(now, state.last or 0) end
  if A.action then state.paused = A.action == 'pause' or nil end
  redis.call('HSET', K.ticks, A.id, cjson.encode(state))
end
redis.call('HINCRBY', K.meta, 'schedules', 1)
return {'ok', 1}
