-- Repairs lane sets, checks their closed lanes for the scheduler, and deletes those that no worker uses any more.

local base = require('base')
local closed_lanes = require('closed_lanes')
local fairness = require('fairness')
local lane_index = require('lane_index')
local lane_sets = require('lane_sets')

local CHECKED = 16  -- how many indexed lanes each heartbeat checks

local function is_used(id)
  for _ = 1, 100 do
    local served = redis.call('SRANDMEMBER', K.lane_set_users(id))
    if not served then return false end
    local same = redis.call('HGET', K.lane_set_of, served) == id
    if same and redis.call('EXISTS', served) == 1 then return true end
    -- A scheduler of release 0.1 forgets a dead worker without telling its lane sets.
    redis.call('SREM', K.lane_set_users(id), served)
    if same then redis.call('HDEL', K.lane_set_of, served) end
  end
  return true
end

local function delete(id)
  closed_lanes.reopen_set(id)
  for _, lane in ipairs(redis.call('SMEMBERS', K.lane_set(id))) do
    if redis.call('SREM', K.indexed_in(lane), id) == 1 then redis.call('UNLINK', K.to_index(id .. '|' .. lane)) end
  end
  redis.call('DEL', K.lane_set(id), K.loose_lanes(id), K.indexed_lanes(id))
  if lane_index.delete_some(id) then redis.call('HDEL', K.lane_sets, id) else base.recheck('*' .. id, now) end
end

-- Call this when the key of a worker's lanes has been deleted.
local function leave(served)
  local id = redis.call('HGET', K.lane_set_of, served)
  if not id then return end
  redis.call('HDEL', K.lane_set_of, served)
  redis.call('SREM', K.lane_set_users(id), served)
  if not is_used(id) then delete(id) end
end

-- Makes loose any lane that is neither loose, indexed nor closed.
local function find_lost_lanes(set, served)
  local keys = {served, K.loose_lanes(set.id), K.indexed_lanes(set.id)}
  for _, cause in ipairs(redis.call('ZRANGE', K.closed_by(set.id), 0, 1000)) do
    keys[#keys + 1] = K.closed_lanes(set.id .. '|' .. cause)
  end
  for _, lane in ipairs(redis.call('SDIFF', unpack(keys))) do lane_sets.loosen(set, lane) end
end

-- Makes loose any of the next few lanes whose next job the index has missed, through damage or release 0.1.
local function check_index(set)
  local busy = redis.call('SINTER', K.heads, K.indexed_lanes(set.id))
  if not busy[1] then return end
  local last = redis.call('HINCRBY', K.lane_sets, set.id, CHECKED)
  for i = 1, math.min(CHECKED, #busy) do
    local lane = busy[(last - i) % #busy + 1]
    local at, unfollowed = fairness.peek(lane), redis.call('SADD', K.indexed_in(lane), set.id) == 1
    if unfollowed or (at and lane_index.note(set.id, at, at.place)) then lane_sets.loosen(set, lane) end
  end
end

-- Each heartbeat calls this for the keys of its worker's lanes.
local function repair(served)
  local id = redis.call('HGET', K.lane_set_of, served)
  local whole = id and redis.call('EXISTS', K.lane_set(id), K.lane_set_users(id)) + redis.call('HEXISTS', K.lane_sets, id) == 3
  if not whole then lane_sets.register(served) end
  local set = lane_sets.of(served, true)
  if not set then return end
  find_lost_lanes(set, served)
  check_index(set)
end

local may_recheck = 2  -- how many more lane sets this call may look at

-- Reopens what it can in a lane set, or in each if `id` is empty. Returns some lanes that are busy and open. A set
-- that must wait for another call stays due from `since`, so that later requests cannot keep overtaking it.
local function recheck(id, since)
  local open = {}
  for _, set in ipairs(id == '' and redis.call('HKEYS', K.lane_sets) or {id}) do
    may_recheck = may_recheck - 1
    if may_recheck < 0 then
      base.recheck('*' .. set, since)
    elseif is_used(set) then
      lane_sets.next_lanes(lane_sets.load(set, true), open)
    else
      delete(set)
    end
  end
  return open
end

return {leave = leave, repair = repair, recheck = recheck}
