-- Finds the next job among the lanes that a worker serves. Workers that serve the same lanes share one lane set, in
-- which each lane is one of these:
--
--   loose     A claim looks at the lane's next job itself. Every lane begins so, and that is cheapest for a few.
--   indexed   Its jobs are in `lane_index.lua`, where a claim finds the best of all such lanes at once.
--   closed    It is in `closed_lanes.lua`, and becomes loose when it opens.
--
-- The order of jobs is the same whichever a lane is, so a lane can be indexed in pieces, and made loose on any doubt.

local base = require('base')
local closed_lanes = require('closed_lanes')
local fairness = require('fairness')
local lane_index = require('lane_index')
local lane_terms = require('lane_terms')

local FEW = 4  -- lanes are indexed once more than this many are busy
local MOST_LOOSE = 400  -- how many loose lanes a claim compares. Any others wait until those have been indexed.
local LOOKS = 100  -- once a call has compared this many, it takes no further job

local by_key, by_id = {}, {}
local open_terms = {}  -- by lane
local looks = 0  -- at loose lanes, while there were more than a few

local function register(served)
  local lanes = redis.call('SMEMBERS', served)
  if not lanes[1] then return nil end
  table.sort(lanes)
  local id = string.sub(redis.sha1hex(table.concat(lanes, ' ')), 1, 16)
  redis.call('HSET', K.lane_set_of, served, id)
  redis.call('HSETNX', K.lane_sets, id, 0)
  redis.call('SADD', K.lane_set_users(id), served)
  if redis.call('EXISTS', K.lane_set(id)) == 0 then
    redis.call('SUNIONSTORE', K.lane_set(id), served)
    redis.call('SUNIONSTORE', K.loose_lanes(id), served)
  end
  return id
end

local function note_opening(set, time)
  if not time or time >= set.soonest then return end
  set.soonest = time
  base.recheck('*', time)
end

-- Returns what this call knows of a lane set. With `thorough`, it first checks everything that keeps a lane closed.
local function load(id, thorough)
  if by_id[id] then return by_id[id] end
  local set = {id = id, soonest = math.huge, closed = {}, reopened = {}}
  by_id[id] = set

  -- Returns the lane's terms if it is open, and otherwise sets it aside.
  function set.is_open(lane)
    if open_terms[lane] or set.closed[lane] then return open_terms[lane] end
    local terms = lane_terms.of(lane)
    local why, time, cause = lane_terms.closed(terms)
    if why then
      set.closed[lane] = true
      closed_lanes.close(id, lane, terms, time, cause)
      note_opening(set, time)
    end
    open_terms[lane] = not why and terms or nil
    return open_terms[lane]
  end

  set.indexed = redis.call('EXISTS', K.closed_by(id), K.indexed_lanes(id)) > 0
  if set.indexed then note_opening(set, closed_lanes.review(id, set.reopened, thorough)) end
  return set
end

-- Returns the lane set for the key of a worker's lanes, or false if it has none.
local function of(served, thorough)
  if by_key[served] == nil then
    local id = redis.call('HGET', K.lane_set_of, served) or register(served)
    by_key[served] = id and load(id, thorough) or false
  end
  return by_key[served]
end

local function loosen(set, lane)
  redis.call('SREM', K.indexed_lanes(set.id), lane)
  redis.call('SADD', K.loose_lanes(set.id), lane)
  set.new_heads = nil
end

-- A lane that a limit keeps closing and opening is better left loose.
local function worth_indexing(set, lane, crowded, index_in_use)
  local terms = (crowded or index_in_use) and not set.reopened[lane] and set.is_open(lane)
  return terms and (crowded or not (terms.limits or terms.provider))
end

-- Lists the loose lanes that are busy, after moving some to the index. The scheduler goes on with what this call has no
-- time for. Returns whether it moved any.
local function find_loose(set, index_in_use)
  local busy, loose = redis.call('SINTER', K.heads, K.loose_lanes(set.id)), {}
  for _, lane in ipairs(busy) do
    if lane_index.has_time() and worth_indexing(set, lane, #busy > FEW, index_in_use) and lane_index.add_lane(set.id, lane) then
      redis.call('SMOVE', K.loose_lanes(set.id), K.indexed_lanes(set.id), lane)
      set.indexed = true
    elseif #loose < MOST_LOOSE and not set.closed[lane] then
      loose[#loose + 1] = lane
    end
  end
  if loose[1] and not lane_index.has_time() then base.recheck('*' .. set.id, now) end
  set.loose, set.new_heads = loose, fairness.count_new_heads()
  return #loose < #busy
end

local function first_indexed(set)
  if not set.indexed then return nil end
  local at, gave_up = lane_index.first(set.id, set.is_open)
  if gave_up then
    base.recheck('*' .. set.id, now)
  elseif not at and not set.emptied then
    -- Release 0.1 makes jobs ready without telling the index.
    for _, lane in ipairs(redis.call('SINTER', K.heads, K.indexed_lanes(set.id))) do loosen(set, lane) end
    set.emptied = true
  end
  return at, gave_up
end

-- The same as `first_indexed`, after bringing `set.loose` up to date.
local function survey(set)
  local at, gave_up = first_indexed(set)
  if set.new_heads ~= fairness.count_new_heads() and find_loose(set, at) then return first_indexed(set) end
  return at, gave_up
end

-- Returns the location of the next job and its lane's terms. A third value says that this call has done enough work,
-- and that another may find a job.
local function next_job(set)
  if not set then return nil end
  local best, gave_up = survey(set)
  if gave_up or looks > LOOKS then return nil, nil, true end
  if #set.loose > FEW then looks = looks + #set.loose end
  for _, lane in ipairs(set.loose) do
    local at = set.is_open(lane) and fairness.peek(lane)
    if at and (not best or fairness.comes_before(at, best)) then best = at end
  end
  return best, best and open_terms[best.lane]
end

-- Adds a few lanes that are busy and open to `found`, each with its terms. Returns that, and the time at which the first
-- of the closed lanes opens.
local function next_lanes(set, found)
  if not set then return found, math.huge end
  local at, count = survey(set), 0
  if at then found[at.lane] = open_terms[at.lane] end
  for _, lane in ipairs(set.loose) do
    if count < FEW and set.is_open(lane) and fairness.peek(lane) then found[lane], count = open_terms[lane], count + 1 end
  end
  return found, set.soonest
end

-- Call this after anything that may have closed a lane.
local function forget_terms()
  open_terms = {}
end

return {
  register = register,
  load = load,
  of = of,
  loosen = loosen,
  next_job = next_job,
  next_lanes = next_lanes,
  forget_terms = forget_terms,
}
