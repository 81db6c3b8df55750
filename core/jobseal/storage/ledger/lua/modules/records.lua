-- A job's record and its events.

local base = require('base')

local FINAL = {succeeded = true, failed = true, cancelled = true}

local WAITING = {awaiting_approval = true, blocked = true, scheduled = true, queued = true}
local NEEDS_A_PERSON = {awaiting_approval = true, needs_review = true}
local IN_FLIGHT = {running = true, generating = true}

local function load(id)
  local job = base.read_hash(K.job(id))
  if not job.state then return nil end
  job.id = id
  return job
end

-- Call this for a job that changes after it was copied to the database.
local function copy_again(job)
  redis.call('ZADD', K.finished, 'NX', now, job.id)
end

local set, unset = {}, {}  -- the arguments of `put`'s commands. Growing new tables for each job would cost more.

-- Sets fields both in Redis and in the table. The value `false` removes a field.
local function put(job, fields)
  local key, sets, unsets = K.job(job.id), 0, 0
  local to_set, to_unset = set, unset
  for name, value in pairs(fields) do
    if value then
      to_set[sets + 1], to_set[sets + 2], sets = name, value, sets + 2
    elseif job[name] then
      to_unset[unsets + 1], unsets = name, unsets + 1
    end
    job[name] = value or nil
  end
  if sets > 0 then redis.call('HSET', key, unpack(to_set, 1, sets)) end
  if unsets > 0 then redis.call('HDEL', key, unpack(to_unset, 1, unsets)) end
  if job.copied then copy_again(job) end
end

local function lane_of(job)
  return (job.queue or '') .. '/' .. (job.tool or '') .. '/' .. (job.runs_as or job.contract or '')
end

-- Returns the indexes that list a job for as long as it is kept.
local function indexes_of(job)
  local indexes = {K.by_tenant(job.tenant or ''), K.by_tool(job.tool or '')}
  indexes[#indexes + 1] = job.alias and K.by_tool(job.alias)
  indexes[#indexes + 1] = job.batch and K.by_batch(job.batch)
  indexes[#indexes + 1] = job.cached_from and K.by_source(job.cached_from)
  if job.tags then
    for tag in items(job.tags) do indexes[#indexes + 1] = K.by_tag(tag) end
  end
  return indexes
end

local function on_hold(job)
  return job.hold and not job.release
end

-- `data` is a table, or JSON text that is passed through unread.
local function as_event(job, name, data)
  if type(data) == 'table' then data = cjson.encode(data) end
  return string.format('["%s",%d,%d,%s]', name, now, number(job.attempt), data or '{}')
end

local function emit(job, name, data)
  if redis.call('RPUSH', K.events(job.id), as_event(job, name, data)) >= EVENTS_PER_JOB then
    redis.call('LPOP', K.events(job.id))
    put(job, {dropped = number(job.dropped) + 1})
  end
  if job.copied then copy_again(job) end
  redis.call('PUBLISH', K.job_channel(job.id), name)
end

-- `model/packs.py` marks the contract of a tool whose jobs run in packs.
local function is_packed(job)
  return string.sub(job.contract or '', 1, 1) == 'p'
end

return {
  FINAL = FINAL,
  WAITING = WAITING,
  NEEDS_A_PERSON = NEEDS_A_PERSON,
  IN_FLIGHT = IN_FLIGHT,
  load = load,
  put = put,
  lane_of = lane_of,
  indexes_of = indexes_of,
  on_hold = on_hold,
  as_event = as_event,
  emit = emit,
  is_packed = is_packed,
}
