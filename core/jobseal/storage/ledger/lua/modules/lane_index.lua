-- Orders the ready jobs of many lanes together, for one lane set. Tenants and groups come above lanes here, so that a
-- turn moves one member of each, however many lanes they are in.
--
--   lane-index:SET                its tenants, by best priority and then by when they were last served
--   lane-index:SET|TENANT         a tenant's fairness groups, in the same order
--   lane-index:SET|TENANT|GROUP   the lanes in which a group has ready jobs, by the place of the first
--
-- A score may be too low, but never too high. So a job that goes to the front of its group's queue is noted at once,
-- whereas one that leaves is noted only when that matters: a claim corrects the first scores until they are true.

local base = require('base')
local fairness = require('fairness')
local fronts = require('fronts')

local CORRECTIONS = 200  -- after this many, a call tolerates turns that are out of date, and after twice as many it gives up
local corrections = 0
local may_index = 60  -- how many more queues and scans this call may spend on adding lanes

-- Those that have never been served go first, and the oldest job first among them.
local function standing(who, place)
  local turn = fairness.last_turn(who)
  return turn == 0 and place or fairness.band(place) + fairness.BAND / 2 + turn
end

local function keys_of(set, tenant, share)
  return K.lane_index(set), K.lane_index(set .. '|' .. tenant), K.lane_index(set .. '|' .. share)
end

-- Notes the place of the first job at a location, or that it has none. Returns whether the index had it too far back.
local function note(set, at, head)
  local tenants, groups, lanes = keys_of(set, at.tenant, at.share)
  if not head then
    fronts.put(lanes, at.lane, nil)
    if fronts.get(lanes, 0) then return end
    fronts.put(groups, at.group, nil)
    if not fronts.get(groups, 0) then fronts.put(tenants, at.tenant, nil) end
    return
  end
  local lane_moved = fronts.lower(lanes, at.lane, head)
  local group_moved = fronts.lower(groups, at.group, standing(at.share, head))
  return fronts.lower(tenants, at.tenant, standing(at.tenant, head)) or group_moved or lane_moved
end

-- Returns whether the first member is still the first with its true score, and otherwise corrects it.
local function stays_first(key, member, stored, score)
  if score == stored then return true end
  if score then
    local _, second = fronts.get(key, 1)
    if not second or score < second then return true end
    if corrections > CORRECTIONS and fairness.band(score) == fairness.band(stored) then return true end
  end
  fronts.put(key, member, score)
  corrections = corrections + 1
end

-- Returns the location of the next job, or nil and whether it gave up. Lanes that fail `is_open` leave the index.
local function first(set, is_open)
  local tenants = K.lane_index(set)
  while corrections < 2 * CORRECTIONS do
    local tenant, tenant_score = fronts.get(tenants, 0)
    if not tenant then return nil end
    local groups = tenants .. '|' .. tenant
    local group, group_score = fronts.get(groups, 0)
    local at, true_so_far = nil, true
    if group then
      local lanes = groups .. '|' .. group
      local lane, place = fronts.get(lanes, 0)
      at = lane and is_open(lane) and fairness.next_in(lane, tenant, group)
      true_so_far = (not lane or stays_first(lanes, lane, place, at and at.place))
        and stays_first(groups, group, group_score, at and standing(at.share, at.place))
    end
    if true_so_far and stays_first(tenants, tenant, tenant_score, at and standing(tenant, at.place)) then
      at.contended = true
      return at
    end
  end
  return nil, true
end

-- A scan is CURSOR for a lane's tenants, or CURSOR|TENANT for a tenant's groups. Those that follow from it join `scans`.
local function run_scan(set, lane, scan, scans)
  local from, tenant = string.match(scan, '^(%d+)|(.*)$')
  local key = tenant and K.groups(lane .. '|' .. tenant) or K.tenants(lane)
  local cursor, found = unpack(redis.call('ZSCAN', key, from or number(scan), 'COUNT', 20))
  if cursor ~= '0' then scans[#scans + 1] = tenant and cursor .. '|' .. tenant or cursor end
  for i = 1, #found, 2 do
    if tenant then
      local at = fairness.location(lane, tenant, found[i])
      note(set, at, select(2, fronts.get(at.ready, 0)))
    else
      scans[#scans + 1] = '0|' .. found[i]
    end
  end
  may_index = may_index - (tenant and math.max(1, #found / 2) or 1)
end

local function has_time()
  return may_index > 0
end

-- Goes on adding a lane's ready jobs to the index, and returns whether they are all there.
local function add_lane(set, lane)
  local left, scans = K.to_index(set .. '|' .. lane), {}
  redis.call('SADD', K.indexed_in(lane), set)
  local scan = redis.call('RPOP', left) or '0'
  while scan do
    run_scan(set, lane, scan, scans)
    scan = has_time() and (table.remove(scans) or redis.call('RPOP', left))
  end
  base.call_with('RPUSH', left, scans)
  return has_time() or redis.call('EXISTS', left) == 0
end

-- Deletes a part of the index, and returns whether it is all gone.
local function delete_some(set)
  local tenants = K.lane_index(set)
  for _ = 1, 100 do
    local tenant = fronts.get(tenants, 0)
    if not tenant then return true end
    local groups = tenants .. '|' .. tenant
    local group = fronts.get(groups, 0)
    if group then redis.call('UNLINK', groups .. '|' .. group) end
    fronts.put(group and groups or tenants, group or tenant, nil)
  end
end

return {note = note, first = first, has_time = has_time, add_lane = add_lane, delete_some = delete_some}
