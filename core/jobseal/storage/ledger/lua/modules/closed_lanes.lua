-- Sets a lane set's closed lanes aside, under the cause that holds them back. A claim checks the cause, and not the lanes.
--
--   paused:QUEUE, provider:NAME, limit:NAME
--   lane:LANE   for what concerns one lane alone: a pack that is filling, or a tool that has fallbacks

local base = require('base')
local lane_terms = require('lane_terms')
local limiters = require('limiters')
local providers = require('providers')

local ALWAYS = 8  -- how many causes each claim checks, besides those that are due. The scheduler checks the rest.
local MOST = 300

local noted = {}  -- the causes that this call has written, by SET|CAUSE

local function holds(cause)
  local kind, name = string.match(cause, '^(%a+):(.*)$')
  if kind == 'paused' then return redis.call('HEXISTS', K.terms, cause) == 1 end
  if kind == 'provider' then return providers.held(providers.load(name), true) end
  if kind == 'limit' then return limiters.closed(name) end
  return kind == 'lane' and lane_terms.closed(lane_terms.of(name))
end

-- `time` and `cause` are from `lane_terms.closed`.
local function close(set, lane, terms, time, cause)
  local queue, tool = string.match(lane, '^([^/]*)/([^/]*)')
  if terms.paused then
    cause = 'paused:' .. queue
  elseif not cause or (terms.provider and redis.call('HEXISTS', K.terms, 'tool:' .. tool .. '/fallbacks') == 1) then
    cause = 'lane:' .. lane
  end
  local name = set .. '|' .. cause
  if not noted[name] then noted[name] = redis.call('ZADD', K.closed_by(set), time or '+inf', cause) end
  if redis.call('SMOVE', K.loose_lanes(set), K.closed_lanes(name), lane) == 0 then
    redis.call('SADD', K.closed_lanes(name), lane)
  end
  redis.call('SREM', K.indexed_lanes(set), lane)
  redis.call('UNLINK', K.to_index(set .. '|' .. lane))
end

-- Makes the lanes of a cause loose again, and marks each in `reopened`.
local function reopen(set, cause, reopened)
  local key = K.closed_lanes(set .. '|' .. cause)
  local lanes = redis.call('SMEMBERS', key)
  base.call_with('SADD', K.loose_lanes(set), lanes)
  for _, lane in ipairs(lanes) do reopened[lane] = true end
  redis.call('DEL', key)
  redis.call('ZREM', K.closed_by(set), cause)
  noted[set .. '|' .. cause] = nil
end

-- Reopens the lanes of the causes that have ended, among the first few or else among `all`. Returns when the next ends.
local function review(set, reopened, all)
  local key, soonest = K.closed_by(set), math.huge
  local count = all and MOST or math.min(redis.call('ZCOUNT', key, '-inf', now) + ALWAYS, MOST)
  local causes = redis.call('ZRANGE', key, 0, count - 1, 'WITHSCORES')
  if all and #causes == 2 * MOST then causes = redis.call('ZRANDMEMBER', key, MOST, 'WITHSCORES') end
  for i = 1, #causes, 2 do
    local why, time = holds(causes[i])
    if not why then
      reopen(set, causes[i], reopened)
    elseif (time or math.huge) ~= tonumber(causes[i + 1]) then
      redis.call('ZADD', key, time or '+inf', causes[i])
    end
    soonest = math.min(soonest, why and time or math.huge)
  end
  return soonest
end

-- Has the very next claim check a cause that may have ended.
local function make_due(cause)
  for _, set in ipairs(redis.call('HKEYS', K.lane_sets)) do redis.call('ZADD', K.closed_by(set), 'XX', 0, cause) end
end

-- Call this when a job has left a limit or a provider. The scheduler then wakes a worker, if no claim comes first.
local function note_room(cause)
  make_due(cause)
  base.recheck('*', now)
end

local function reopen_set(set)
  for _, cause in ipairs(redis.call('ZRANGE', K.closed_by(set), 0, -1)) do reopen(set, cause, {}) end
end

-- Call this when a tool's limits or fallbacks have changed, since a cause that lasts may no longer apply to its lanes.
local function reopen_all()
  for _, set in ipairs(redis.call('HKEYS', K.lane_sets)) do reopen_set(set) end
end

return {
  close = close,
  review = review,
  make_due = make_due,
  note_room = note_room,
  reopen_set = reopen_set,
  reopen_all = reopen_all,
}
