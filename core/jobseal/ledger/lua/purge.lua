-- Remove finished jobs whose retention has ended, with every trace of them.
-- With `archiving`, only those that the archive has taken.
-- Out: how many were looked at.
--- in: retention:number limit:number archiving
--- use: retention files

local function remove(job)
  release_files(job)
  redis.call('UNLINK', K.job(job.id), K.data(job.id), K.events(job.id))
  for _, index in ipairs(indexes_of(job)) do redis.call('ZREM', index, job.id) end
  redis.call('ZREM', K.by_state(job.state), job.id)
  redis.call('ZREM', K.finished, job.id)
  if job.key then redis.call('DEL', K.idempotency(job.tenant or '', job.key)) end
  if redis.call('HINCRBY', K.lane_jobs, lane_of(job), -1) <= 0 then
    redis.call('HDEL', K.lane_jobs, lane_of(job))
    redis.call('HDEL', K.lanes, lane_of(job))
    redis.call('HDEL', K.lane_provider, lane_of(job))
  end
end

local ids = redis.call('ZRANGE', K.archived, 0, A.limit - 1)
if ids[1] then
  redis.call('ZREM', K.archived, unpack(ids))
elseif not A.archiving then
  ids = redis.call('ZRANGE', K.finished, '-inf', now - A.retention, 'BYSCORE', 'LIMIT', 0, A.limit)
  for _, entry in ipairs(redis.call('ZRANGE', K.journal, 0, A.limit - 1)) do
    if journalled_at(entry) > now - A.retention then break end
    redis.call('ZREM', K.journal, entry)
  end
end
for _, id in ipairs(ids) do
  local job = expired(id, A.retention)
  if job then remove(job) end
end
return #ids
