-- Remembers the first members of sorted sets for the rest of the call, and reads further ahead each time that they run
-- out. Every write to a set that is read here must go through this module.

local FURTHEST = 32

local fronts = {}  -- by key. `members` has the lowest score last, and `whole` says that the set has no others.

local function read(key, count)
  local flat, members, scores = redis.call('ZRANGE', key, '0', count - 1, 'WITHSCORES'), {}, {}
  local size = #flat / 2
  for i = 1, size do
    local member = flat[2 * (size - i) + 1]
    members[i], scores[member] = member, tonumber(flat[2 * (size - i) + 2])
  end
  local front = {members = members, scores = scores, whole = size < count, count = count}
  fronts[key] = front
  return front
end

-- Returns the member that has `skipped` others before it, and its score. `skipped` is 0 or 1.
local function get(key, skipped)
  local front = fronts[key] or read(key, 2)
  if #front.members <= skipped and not front.whole then front = read(key, math.min(4 * front.count, FURTHEST)) end
  local member = front.members[#front.members - skipped]
  return member, front.scores[member]
end

local function remember(front, member, score)
  local members, scores = front.members, front.scores
  if scores[member] then
    local at = #members
    while members[at] ~= member do at = at - 1 end
    table.remove(members, at)
    scores[member] = nil
  end
  if not score then return end
  if (front.whole and #members < FURTHEST) or (members[1] and score < scores[members[1]]) then
    local at = 1
    while members[at] and scores[members[at]] > score do at = at + 1 end
    table.insert(members, at, member)
    scores[member] = score
  else
    front.whole = false
  end
end

-- Sets a member's score, or removes the member if there is none. Returns whether it was added or removed.
local function put(key, member, score)
  if fronts[key] then remember(fronts[key], member, score) end
  if score then return redis.call('ZADD', key, score, member) == 1 end
  return redis.call('ZREM', key, member) == 1
end

-- The same as `put`, unless the member has that score or a lower one. Returns whether it changed anything.
local function lower(key, member, score)
  local changed = redis.call('ZADD', key, 'LT', 'CH', score, member) == 1
  if changed and fronts[key] then remember(fronts[key], member, score) end
  return changed
end

-- Adds many members at once. `flat` has their scores and themselves in turn.
local function put_all(key, flat)
  fronts[key] = nil
  redis.call('ZADD', key, unpack(flat))
end

return {get = get, put = put, put_all = put_all, lower = lower}
