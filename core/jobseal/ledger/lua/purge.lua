-- Remove finished jobs whose retention has ended, with every trace of them.
-- Out: how many were looked at.
--- in: retention:number limit:number
--- use: job files

local function remove(job)
  release_files(job)
  redis.call('UNLINK', K.job(job.id), K.data(job.id), K.events(job.id))
  for _, index in ipairs({K.all, K.by_state(job.state), K.by_tool(job.tool or ''), K.by_tenant(job.tenant or '')}) do
    redis.call('ZREM', index, job.id)
  end
  if job.key then redis.call('DEL', K.idempotency(job.tenant or '', job.key)) end
  if redis.call('HINCRBY', K.lane_jobs, lane_of(job), -1) <= 0 then
    redis.call('HDEL', K.lane_jobs, lane_of(job))
    redis.call('HDEL', K.lanes, lane_of(job))
    redis.call('HDEL', K.lane_provider, lane_of(job))
  end
end

local ids = redis.call('ZRANGE', K.finished, '-inf', now - A.retention, 'BYSCORE', 'LIMIT', 0, A.limit)
for _, id in ipairs(ids) do
  local job = load(id)
  if job and number(job.keep) >= now then
    redis.call('ZADD', K.finished, number(job.keep) - A.retention + 1, id)
  else
    redis.call('ZREM', K.finished, id)
    if job and FINAL[job.state] then remove(job) end
  end
end
return #ids
