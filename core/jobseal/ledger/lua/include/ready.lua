-- What is ready, and in which order. Limits and fairness belong in `take_ready`.
--- use: late wake

local function note_head(lane)
  local head = redis.call('ZRANGE', K.ready(lane), 0, 0, 'WITHSCORES')[2]
  if head then redis.call('ZADD', K.heads, head, lane) else redis.call('ZREM', K.heads, lane) end
end

-- A job keeps the place it was admitted with, so a retry does not go to the back.
local function line_up(job)
  local lane, place = lane_of(job), number(job.seq) - number(job.priority) * 1e13
  redis.call('ZADD', K.ready(lane), place, job.id)
  redis.call('ZADD', K.heads, 'LT', place, lane)
  wake(lane, job.kind, 1)
end

local function enqueue(job, fields, data)
  fields.due = false
  move(job, 'queued', fields, data)
  if not on_hold(job) then line_up(job) end
end

local function enqueue_after(job, delay, fields, data)
  if delay <= 0 then return enqueue(job, fields, data) end
  fields.due = now + delay
  move(job, 'scheduled', fields, data)
  redis.call('ZADD', K.scheduled, job.due, job.id)
end

-- Take a job that has not started out of line.
local function withdraw(job)
  redis.call('ZREM', K.scheduled, job.id)
  redis.call('ZREM', K.ready(lane_of(job)), job.id)
  note_head(lane_of(job))
end

local function expire_if_late(job)
  if not WAITING[job.state] or (last_start(job) or now) >= now then return false end
  withdraw(job)
  return fail_if_late(job)
end

local function provider_of(lane)
  return load_provider(redis.call('HGET', K.lane_provider, lane))
end

-- The best of the worker's lanes that has a ready job and is not held, with its provider.
-- A held lane is passed over, and so delays no other.
local function best_lane(worker)
  for _, lane in ipairs(redis.call('ZINTER', 2, K.heads, K.serves(worker), 'WEIGHTS', 1, 0)) do
    local provider = provider_of(lane)
    local why, time = held(provider, true)
    if not why then return lane, provider end
    if time then revisit(provider.name, time) end
  end
end

local function take_ready(worker)
  for _ = 1, 20 do  -- passes over entries whose record was removed or changed by hand
    local lane, provider = best_lane(worker)
    if not lane then return nil end
    local id = redis.call('ZPOPMIN', K.ready(lane))[1]
    note_head(lane)
    local job = id and load(id)
    if job and job.state == 'queued' and not fail_if_late(job) then
      let_through(provider, job, true)
      return job
    end
  end
end

local function wake_for_ready(worker, kind, count)
  for _, lane in ipairs(redis.call('ZINTER', 2, K.heads, K.serves(worker), 'WEIGHTS', 1, 0)) do
    if not held(provider_of(lane), true) then wake(lane, kind, math.min(count, redis.call('ZCARD', K.ready(lane)))) end
  end
end
