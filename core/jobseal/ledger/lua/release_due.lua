-- Make scheduled jobs ready once their time has come.
-- Out: how many. Events: queued.
--- in: limit:number
--- use: ready

local ids = redis.call('ZRANGE', K.scheduled, '-inf', now, 'BYSCORE', 'LIMIT', 0, A.limit)
for _, id in ipairs(ids) do
  redis.call('ZREM', K.scheduled, id)
  local job = load(id)
  if job and job.state == 'scheduled' then enqueue(job, {}) end
end
return #ids
