-- A job's record, its events and its state.
--- use: provider

local FINAL = {succeeded = true, failed = true, cancelled = true}

local WAITING = {awaiting_approval = true, scheduled = true, queued = true}
local IN_FLIGHT = {running = true, generating = true}

local function load(id)
  local job = read_hash(K.job(id))
  if not job.state then return nil end
  job.id = id
  return job
end

-- Set fields in Redis and in the table. `false` removes one.
local function put(job, fields)
  local set, unset = {}, {}
  for name, value in pairs(fields) do
    if value then
      set[#set + 1] = name
      set[#set + 1] = value
    elseif job[name] then
      unset[#unset + 1] = name
    end
    job[name] = value or nil
  end
  if #set > 0 then redis.call('HSET', K.job(job.id), unpack(set)) end
  if #unset > 0 then redis.call('HDEL', K.job(job.id), unpack(unset)) end
end

local function lane_of(job)
  return (job.queue or '') .. '/' .. (job.tool or '') .. '/' .. (job.contract or '')
end

-- The lists that a job is in for as long as it is kept.
local function indexes_of(job)
  return {K.all, K.by_tenant(job.tenant or ''), K.by_tool(job.tool or ''), job.alias and K.by_tool(job.alias)}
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
  if redis.call('RPUSH', K.events(job.id), as_event(job, name, data)) > EVENTS_PER_JOB then
    redis.call('LPOP', K.events(job.id))
    put(job, {dropped = number(job.dropped) + 1})
  end
  redis.call('PUBLISH', K.job_channel(job.id), name)
end

-- The only place where a state changes.
local function move(job, state, fields, data)
  if job.state then redis.call('ZREM', K.by_state(job.state), job.id) end
  redis.call('ZADD', K.by_state(state), number(job.seq), job.id)
  if job.provider and IN_FLIGHT[state] then
    redis.call('SADD', K.in_flight(job.provider), job.id)
  elseif job.provider and IN_FLIGHT[job.state] then
    redis.call('SREM', K.in_flight(job.provider), job.id)
    if job.handle then redis.call('HDEL', K.handles(job.provider), job.handle) end
    fields.handle = false
    revisit(job.provider, now)
  end
  fields.state, fields.changed = state, now
  if FINAL[state] then
    fields.phase, fields.ended = false, 1
    if job.start_by or job.valid_until then redis.call('ZREM', K.last_starts, job.id) end
    redis.call('ZADD', K.finished, now, job.id)
    redis.call('HDEL', K.data(job.id), 'checkpoint')
  end
  put(job, fields)
  emit(job, state, data)
end

-- Why nobody can take the job further, or nil if a live worker can.
local function stranded(job)
  local slots = redis.call('HMGET', K.capacity, lane_of(job), (job.queue or '') .. '/' .. (job.kind or ''))
  if not slots[1] then return slots[2] and 'no_compatible_worker' or 'no_worker' end
end

-- The job as a reader gets it: its record, why it waits, and its data.
local function view(job)
  job.now = now
  if WAITING[job.state] and on_hold(job) then
    job.waiting = 'held'
  elseif job.state == 'queued' then
    job.waiting = stranded(job) or held(load_provider(job.provider), true) or 'slots_busy'
  elseif job.state == 'generating' and not job.token then
    job.waiting = stranded(job) or held(load_provider(job.provider), false)
  elseif job.state == 'scheduled' and job.code == 'unavailable' then
    job.waiting = 'provider_unhealthy'
  end
  local data = {}
  for _, name in ipairs(redis.call('HKEYS', K.data(job.id))) do
    if name ~= 'checkpoint' and name ~= 'output' and name ~= 'pin' then
      data[#data + 1] = name
      data[#data + 1] = redis.call('HGET', K.data(job.id), name)
    end
  end
  return {cjson.encode(job), data}
end
