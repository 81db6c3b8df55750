-- When a finished job may go.
--- use: batch

-- Nil if nothing needs the job any longer. Otherwise the time to count its retention from when it is next looked at.
local function needed(job, retention)
  if number(job.keep) >= now then return number(job.keep) - retention + 1 end
  if number(job.pins) > 0 then return now + 1 end
  local parent = job.parent and redis.call('HGET', K.job(job.parent), 'state')
  if parent and not FINAL[parent] then return now + 1 end
  if job.batch and redis.call('EXISTS', K.batch(job.batch)) == 1 then
    return math.max(tonumber(redis.call('ZSCORE', K.finished_batches, job.batch)) or now + 1, now - retention + 1)
  end
end

-- The job, if it may go.
local function expired(id, retention)
  local job = load(id)
  if not job or not FINAL[job.state] then
    redis.call('ZREM', K.finished, id)
    return nil
  end
  local later = needed(job, retention)
  if not later then return job end
  redis.call('ZADD', K.finished, later, id)
end

local function journalled_at(entry)
  return number(string.match(entry, '^%[%d+,(%d+)'))
end
