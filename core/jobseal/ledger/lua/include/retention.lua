-- When a finished job may go.
--- use: job

-- The job, if nothing needs it any longer. If something does, it is looked at again later.
local function expired(id, retention)
  local job = load(id)
  if not job or not FINAL[job.state] then
    redis.call('ZREM', K.finished, id)
  elseif number(job.keep) >= now then
    redis.call('ZADD', K.finished, number(job.keep) - retention + 1, id)
  else
    return job
  end
end

local function journalled_at(entry)
  return number(string.match(entry, '^%[%d+,(%d+)'))
end
