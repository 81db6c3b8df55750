-- Ready jobs start in order of priority. Within a priority, tenants take turns, then a tenant's fairness groups take
-- turns, and then the oldest job goes first. Each batch is a fairness group, and the tenant's other jobs form the group
-- '-'.
--
--   heads                     the lanes that have ready jobs
--   tenants:LANE              a lane's tenants, by best priority and then by when they were last served
--   shares:LANE|TENANT        a tenant's fairness groups, in the same order
--   ready:LANE|TENANT|GROUP   a group's jobs, by priority and age
--
-- Jobs that must pass limiters of their own are in a wait queue, and `ready` has one entry, ~LIMITERS, for that whole queue.
-- While a limiter is closed, it throttles the queue: the entry is taken out, so that it blocks no other job.
--
-- This module orders the jobs within a lane. `lane_sets.lua` chooses among lanes.

local buffered = require('buffered')
local fronts = require('fronts')
local lane_index = require('lane_index')
local money = require('money')
local records = require('records')

local BAND = 1e13  -- a score is BAND times minus the priority, plus a job's number or a turn

-- What this call has found out so far.
local locations, turns = {}, {}
local peeked = {}  -- by lane: the answer of `peek`, until the lane changes or a turn is taken
local new_heads = 0  -- how often a lane has been put into `heads`
local last_served

-- Returns the lowest score of the same priority.
local function band(score)
  return score and score - score % BAND
end

local function location(lane, tenant, group, limiters)
  local queue = lane .. '|' .. tenant .. '|' .. group
  local wait_queue = limiters and queue .. '|' .. limiters
  local at = locations[wait_queue or queue]
  if not at then
    at = {
      lane = lane, tenant = tenant, group = group, share = tenant .. '|' .. group, limiters = limiters,
      waiting = K.waiting(lane), ready = K.ready(queue), wait_queue = wait_queue,
    }
    locations[wait_queue or queue] = at
  end
  return at
end

local function location_of(job)
  local batch = job.batch or job.group
  local limiters = (batch or job.gates or job.estimate) and (job.gates or '') .. (job.estimate and '$' or '')
  if job.ending then limiters = job.gates and job.gates .. ',' end  -- apart from the queues that a budget may throttle
  return location(records.lane_of(job), job.tenant or '', batch or '-', limiters)
end

local function has_estimates(wait_queue)
  return string.sub(wait_queue, -1) == '$'
end

-- `who` is a tenant, or a location's `share`.
local function last_turn(who)
  if not turns[who] then turns[who] = number(redis.call('HGET', K.served, who)) end
  return turns[who]
end

local function first_score(key)
  local _, score = fronts.get(key, 0)
  return score
end

-- Gives a member the priority of its best job, `head`, or removes it if it has none. Returns whether that changed
-- anything.
local function rank(key, member, who, head)
  if not head then return fronts.put(key, member, nil) end
  if band(tonumber(redis.call('ZSCORE', key, member))) == band(head) then return false end
  fronts.put(key, member, band(head) + last_turn(who))
  return true
end

local function rerank(at)
  local groups, tenants = K.groups(at.lane .. '|' .. at.tenant), K.tenants(at.lane)
  at.ranked, peeked[at.lane] = true, nil
  if rank(groups, at.group, at.share, first_score(at.ready)) and rank(tenants, at.tenant, at.tenant, first_score(groups)) then
    if first_score(tenants) then
      new_heads = new_heads + redis.call('SADD', K.heads, at.lane)
    else
      redis.call('SREM', K.heads, at.lane)
    end
  end
end

-- Places an entry among a group's ready jobs, or removes it if it has no place.
local function set_entry(at, entry, place)
  local before = first_score(at.ready)
  fronts.put(at.ready, entry, place)
  local head = first_score(at.ready)
  peeked[at.lane] = nil
  if head == before then return end
  if band(head) ~= band(before) then rerank(at) end
  if head and before and head > before then return end
  for _, set in ipairs(redis.call('SMEMBERS', K.indexed_in(at.lane))) do lane_index.note(set, at, head) end
end

local function refresh_wait_queue(at)
  local head = first_score(K.wait_queue(at.wait_queue))
  if not head and has_estimates(at.wait_queue) then redis.call('UNLINK', K.wait_queue_costs(at.wait_queue)) end
  set_entry(at, '~' .. at.limiters, head)
end

local function throttle(at, limiter)
  local place = band(first_score(K.wait_queue(at.wait_queue))) + last_turn(at.tenant)
  redis.call('ZADD', K.throttled(limiter), place, at.wait_queue)
  redis.call('ZREM', K.throttled_costs(limiter), at.wait_queue)
  redis.call('HSET', K.throttled_by, at.wait_queue, limiter)
  at.unthrottled = false
  set_entry(at, '~' .. at.limiters, nil)
end

local function put_back(at)
  local limiter = not at.unthrottled and redis.call('HGET', K.throttled_by, at.wait_queue)
  if limiter then
    redis.call('ZREM', K.throttled(limiter), at.wait_queue)
    redis.call('ZREM', K.throttled_costs(limiter), at.wait_queue)
    redis.call('HDEL', K.throttled_by, at.wait_queue)
  end
  at.unthrottled = true
  refresh_wait_queue(at)
end

-- Puts a wait queue back among the ready jobs, and returns its lane.
local function unthrottle(wait_queue)
  local at = location(string.match(wait_queue, '^([^|]*)|([^|]*)|([^|]*)|(.*)$'))
  put_back(at)
  return at.lane
end

-- A job keeps the place that it was admitted with, so a retry does not go to the back.
local function add(job)
  local at, place = location_of(job), number(job.seq) - number(job.priority) * BAND
  buffered.zadd(at.waiting, now, job.id)
  if not at.wait_queue then
    set_entry(at, job.id, place)
    if not at.ranked then rerank(at) end  -- which repairs the sets above, if they were damaged
    return
  end
  local line = K.wait_queue(at.wait_queue)
  fronts.put(line, job.id, place)
  if fronts.get(line, 0) == job.id then put_back(at) end
  if not job.estimate then return end
  local cost = math.max(1, money.trillionths(money.of(job, 'estimate')))
  local indexed = redis.call('ZCARD', K.wait_queue_costs(at.wait_queue))
  if indexed > 0 and redis.call('ZRANK', line, job.id) <= indexed then
    redis.call('ZADD', K.wait_queue_costs(at.wait_queue), cost, job.id)
  end
  -- This job may fit a budget that none of the others did.
  local limiter = redis.call('HGET', K.throttled_by, at.wait_queue)
  if limiter and string.sub(limiter, 1, 1) == '$' then
    if cost < (tonumber(redis.call('ZSCORE', K.throttled_costs(limiter), at.wait_queue)) or math.huge) then put_back(at) end
  end
end

-- Adds new jobs that have one location and priority, in the order of their numbers. Only the first can change a rank.
local function add_alike(jobs)
  local at, times, places = location_of(jobs[1]), {}, {}
  for index, job in ipairs(jobs) do
    if index == 1 or job.estimate then
      add(job)
    else
      times[2 * index - 3], times[2 * index - 2] = now, job.id
      places[2 * index - 3], places[2 * index - 2] = job.seq - number(job.priority) * BAND, job.id
    end
  end
  if not times[1] then return end
  redis.call('ZADD', at.waiting, unpack(times))
  fronts.put_all(K.wait_queue(at.wait_queue), places)
end

local function remove(at, id)
  buffered.zrem(at.waiting, id)
  if not at.wait_queue then return set_entry(at, id, nil) end
  if has_estimates(at.wait_queue) then redis.call('ZREM', K.wait_queue_costs(at.wait_queue), id) end
  -- The queue is unthrottled, since its place and its lowest cost may have come from this job.
  if fronts.put(K.wait_queue(at.wait_queue), id, nil) then put_back(at) end
end

-- Returns the member whose turn it is, and whether any other is waiting. Turns are recorded in one hash and copied into
-- this set only when they matter, so serving a tenant costs the same however many lanes it is in.
local function fairest(key, prefix)
  for tries = 1, 30 do
    local member, stored = fronts.get(key, 0)
    if not fronts.get(key, 1) then return member, false end
    local score = band(stored) + last_turn(prefix .. member)
    if score == stored or tries == 30 then return member, true end
    fronts.put(key, member, score)
  end
end

-- Returns the location of a group's next job in a lane, with its `id` and `place`, or nil if it has none.
local function next_in(lane, tenant, group)
  local at = location(lane, tenant, group)
  local id, place = fronts.get(at.ready, 0)
  if id and string.sub(id, 1, 1) == '~' then
    at = location(lane, tenant, group, string.sub(id, 2))
    id = fronts.get(K.wait_queue(at.wait_queue), 0)
    if not id then  -- it was emptied by hand
      refresh_wait_queue(at)
      return next_in(lane, tenant, group)
    end
  end
  at.id, at.place = id, place
  return id and at
end

-- Returns the location of a lane's next job, as `next_in` does. Returns nil if the lane is empty, or if its sets were
-- damaged and have now been repaired. With `only`, it looks at that tenant's jobs alone.
local function peek(lane, only)
  if peeked[lane] and not only then return peeked[lane] end
  if only and not redis.call('ZSCORE', K.tenants(lane), only) then return nil end
  local tenant, other_tenants = fairest(K.tenants(lane), '')
  tenant = only or tenant
  if not tenant then
    redis.call('SREM', K.heads, lane)
    return nil
  end
  local groups = K.groups(lane .. '|' .. tenant)
  local group, other_groups = fairest(groups, tenant .. '|')
  local at = next_in(lane, tenant, group or '-')
  if not at then
    rerank(location(lane, tenant, group or '-'))
    rank(K.tenants(lane), tenant, tenant, first_score(groups))
    return nil
  end
  at.contended = other_tenants or other_groups
  if not only then peeked[lane] = at end
  return at
end

local function comes_before(a, b)
  a.contended, b.contended = true, true
  if a.share == b.share or band(a.place) ~= band(b.place) then return a.place < b.place end
  if last_turn(a.tenant) ~= last_turn(b.tenant) then return last_turn(a.tenant) < last_turn(b.tenant) end
  if last_turn(a.share) ~= last_turn(b.share) then return last_turn(a.share) < last_turn(b.share) end
  return a.place < b.place
end

local function note_turn(at)
  if not at.contended or at.share == last_served then return end
  local turn = redis.call('HINCRBY', K.meta, 'turns', 1)
  redis.call('HSET', K.served, at.tenant, turn, at.share, turn)
  turns[at.tenant], turns[at.share], last_served, peeked = turn, turn, at.share, {}
end

return {
  BAND = BAND,
  band = band,
  location = location,
  location_of = location_of,
  has_estimates = has_estimates,
  last_turn = last_turn,
  throttle = throttle,
  unthrottle = unthrottle,
  add = add,
  add_alike = add_alike,
  remove = remove,
  next_in = next_in,
  peek = peek,
  comes_before = comes_before,
  note_turn = note_turn,
  count_new_heads = function() return new_heads end,
}
