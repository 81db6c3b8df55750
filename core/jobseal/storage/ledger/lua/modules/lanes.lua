-- Counts the records of each lane. A lane is known, and workers can take it on, for as long as it has any.

local records = require('records')

local function enter(job, parameters, count)
  local lane = records.lane_of(job)
  if redis.call('HINCRBY', K.lane_jobs, lane, count or 1) == (count or 1) then
    redis.call('HSET', K.lanes, lane, parameters or '')
    redis.call('HSET', K.terms, 'lane:' .. lane, (job.kind or '') .. ' ' .. (job.provider or ''))
  end
end

local function leave(job)
  local lane = records.lane_of(job)
  if redis.call('HINCRBY', K.lane_jobs, lane, -1) <= 0 then
    redis.call('HDEL', K.lane_jobs, lane)
    redis.call('HDEL', K.lanes, lane)
    redis.call('HDEL', K.terms, 'lane:' .. lane)
  end
end

return {enter = enter, leave = leave}
