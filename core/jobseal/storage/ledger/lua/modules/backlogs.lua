-- Divides a lane's ready jobs by the reason that they wait.
--
-- The jobs of one wait queue have the same limiters, so its first job speaks for it. A call judges a bounded number of
-- wait queues. The jobs that it does not reach are counted with the largest part that is like them.

local base = require('base')
local budgets = require('budgets')
local fairness = require('fairness')
local lane_terms = require('lane_terms')
local records = require('records')
local viewing = require('viewing')

local MOST = 50  -- how many throttled wait queues a call judges, and about how many fairness groups
local NEAR_THE_HEAD = 20
local may_open = 1.5 * MOST

local function throttled_by_lane()
  local found = {}
  for _, wait_queue in ipairs(redis.call('HRANDFIELD', K.throttled_by, MOST)) do
    local lane = string.match(wait_queue, '^[^|]*')
    found[lane] = found[lane] or {}
    table.insert(found[lane], wait_queue)
  end
  return found
end

local throttled = throttled_by_lane()

local closed_by = {}  -- by lane

local function why_waiting(lane, id)
  if closed_by[lane] == nil then closed_by[lane] = lane_terms.closed(lane_terms.of(lane)) or false end
  local job, closed = records.load(id), closed_by[lane] or nil
  if not job then return closed or 'slots_busy' end
  local why, wait_queue = viewing.why_queued(job, closed), fairness.location_of(job).wait_queue
  local open = wait_queue and redis.call('HEXISTS', K.throttled_by, wait_queue) == 0
  -- A claim would pass over a job that is too dear, and take a cheaper one from behind it.
  if why == 'budget' and open and job.estimate and budgets.affordable(wait_queue, job) then return closed or 'slots_busy' end
  return why
end

local function add(parts, why, count, since)
  local part = parts[why] or {count = 0, since = now}
  part.count, part.since = part.count + count, math.min(part.since, since)
  parts[why] = part
end

-- `ids` are the first of `count` jobs that have the same limiters.
local function add_alike(parts, lane, ids, count)
  if not ids[1] then return end
  local since = now
  for _, time in ipairs(redis.call('ZMSCORE', K.waiting(lane), unpack(ids))) do since = math.min(since, tonumber(time) or now) end
  add(parts, why_waiting(lane, ids[1]), count, since)
end

local function add_wait_queue(parts, lane, wait_queue)
  local key = K.wait_queue(wait_queue)
  add_alike(parts, lane, redis.call('ZRANGE', key, 0, NEAR_THE_HEAD), redis.call('ZCARD', key))
end

-- Adds the jobs of a fairness group that no limiter has throttled. Returns whether it has seen all of its wait queues.
local function add_group(parts, lane, group)
  local entries, size = redis.call('ZRANGE', K.ready(group), 0, NEAR_THE_HEAD), redis.call('ZCARD', K.ready(group))
  local ids = {}
  for _, entry in ipairs(entries) do
    if string.sub(entry, 1, 1) == '~' then
      add_wait_queue(parts, lane, group .. '|' .. string.sub(entry, 2))
      may_open = may_open - 1
    else
      ids[#ids + 1] = entry
    end
  end
  add_alike(parts, lane, ids, size - #entries + #ids)
  may_open = may_open - 1
  return size == #entries or #ids == #entries
end

-- Returns whether it has reached all the jobs that no limiter has throttled.
local function add_open(parts, lane)
  local whole = true
  for _, tenant in ipairs(redis.call('ZRANGE', K.tenants(lane), 0, MOST)) do
    for _, group in ipairs(redis.call('ZRANGE', K.groups(lane .. '|' .. tenant), 0, MOST)) do
      if may_open <= 0 then return false end
      whole = add_group(parts, lane, lane .. '|' .. tenant .. '|' .. group) and whole
    end
  end
  return whole
end

local function largest(parts)
  local best
  for why, part in pairs(parts) do
    if not best or part.count > parts[best].count then best = why end
  end
  return best
end

-- Returns {reason = {count, since}} for a lane that has ready jobs. `unserved` is why no worker can take them, if so.
local function of(lane, unserved)
  local rest, oldest = redis.call('ZCARD', K.waiting(lane)), redis.call('ZRANGE', K.waiting(lane), 0, 0)[1]
  local since = base.first_score(K.waiting(lane))
  if unserved then return {[unserved] = {count = rest, since = since}} end

  local parts, stopped = {}, {}
  local whole = add_open(parts, lane)
  for _, wait_queue in ipairs(throttled[lane] or {}) do add_wait_queue(stopped, lane, wait_queue) end
  local likely, first = largest(whole and stopped or parts), why_waiting(lane, oldest)
  for why, part in pairs(stopped) do add(parts, why, part.count, part.since) end
  for _, part in pairs(parts) do rest = rest - part.count end
  if rest > 0 then add(parts, likely or first, rest, parts[likely] and now or since) end
  add(parts, parts[first] and first or largest(parts), 0, since)
  return parts
end

-- Returns whether the call can still do justice to another lane.
local function has_time()
  return may_open > MOST / 2
end

return {of = of, has_time = has_time}
