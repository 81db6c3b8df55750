-- A pack is many jobs, its rows, that one call does. This module keeps track of which rows it has.
--
-- The pack has a record like a generation's, with the field `rows`, but is in no index. It holds what there is one of:
-- the lease, the phase, the submit marker, the reference, and the place at the provider. Each row holds its own places
-- at limits and budgets, and has the field `pack`.
--
-- While a pack is `filling`, its lane is closed to other claims. Otherwise two slots would split the rows between them.
-- luacheck: read globals KB

local closed_lanes = require('closed_lanes')
local files = require('files')
local leases = require('leases')
local lost = require('lost')
local phases = require('phases')
local quotas = require('quotas')
local records = require('records')
local states = require('states')
local wakeups = require('wakeups')

local FROM_THE_FIRST_ROW = {
  'kind', 'queue', 'tool', 'version', 'contract', 'tenant', 'provider', 'effect', 'repeatable', 'timeout', 'trace', 'probe',
  'runs_as',
}

-- Returns whether the rows may have reached the tool or the provider.
local function is_sent(pack)
  return pack.intent or pack.phase ~= 'submitting'
end

-- Returns the pack that the job is in now. The field `pack` alone may name one that it has left.
local function of_row(job)
  return job.pack and redis.call('ZSCORE', K.pack_rows(job.pack), job.id) and records.load(job.pack)
end

-- `reason` is why the lane's queued jobs wait.
local function close_lane(pack, reason)
  redis.call('HSET', K.terms, 'filling:' .. records.lane_of(pack), reason)
end

local function stop_filling(pack)
  if not pack.filling then return end
  local lane = records.lane_of(pack)
  records.put(pack, {filling = false})
  redis.call('HDEL', K.terms, 'filling:' .. lane)
  closed_lanes.make_due('lane:' .. lane)
  if redis.call('SISMEMBER', K.heads, lane) == 1 then wakeups.wake(lane, pack.kind, 1) end
end

-- A row that was in a pack which crashed or was too large goes only into smaller ones.
local function has_room_for(pack, job)
  return number(pack.rows) < (tonumber(job.pack_most) or math.huge)
end

-- Starts a job from `ready.take` as a row.
local function add(pack, job)
  local own = {rows = number(pack.rows) + 1, last_row = number(pack.last_row) + 1, changed = now}
  own.first_ready = math.min(tonumber(pack.first_ready) or now, number(job.changed))
  own.last_ready = math.max(number(pack.last_ready), number(job.changed))
  own.pack_most = job.pack_most and math.min(number(job.pack_most), tonumber(pack.pack_most) or math.huge)
  records.put(pack, own)
  redis.call('ZADD', K.pack_rows(pack.id), pack.last_row, job.id)
  if job.pack then redis.call('HDEL', K.data(job.id), 'ref') end
  local fields = {
    attempt = number(job.attempt) + 1, started = job.started or now, pack = pack.id, worker = pack.worker, probe = false,
  }
  states.move(job, pack.kind == 'tool' and 'running' or 'generating', fields, {worker = pack.worker, pack = pack.id})
end

local function take_place(pack)
  if pack.provider then redis.call('SADD', K.in_flight(pack.provider), pack.id) end
end

-- Makes a leased pack whose first row is `job`, and returns its claim.
local function open(job, worker, token)
  local digest = redis.sha1hex(job.id .. token)
  local pack = {id = 'p' .. string.sub(digest, 1, 31)}
  local fields = {
    state = 'generating', phase = FIRST_PHASE, filling = 1, attempt = 1, created = now, deadline = now + number(job.timeout),
    submit_token = string.format('%s-%s-4%s-8%s-%s', string.match(digest, '^(........)(....)(...)(...)(............)')),
  }
  for _, name in ipairs(FROM_THE_FIRST_ROW) do fields[name] = job[name] end
  records.put(pack, leases.grant(pack, worker, token, fields))
  close_lane(pack, 'packing')
  take_place(pack)
  add(pack, job)
  return leases.as_claim(pack)
end

-- The row is no longer one of those that the pack will settle.
local function uncount(pack, job)
  records.put(pack, {rows = number(pack.rows) - 1})
  if job.cancel then redis.call('SREM', K.pack_cancels(pack.id), job.id) end
end

local function remove(pack, job)
  redis.call('ZREM', K.pack_rows(pack.id), job.id)
  if records.FINAL[job.state] then return end
  uncount(pack, job)
  local ref = pack.phase ~= 'submitting' and redis.call('HGET', K.data(pack.id), 'ref')
  if ref and #ref <= KB then redis.call('HSET', K.data(job.id), 'ref', ref) end
end

-- Gives up what the pack holds at its provider.
local function leave_provider(pack)
  quotas.release(pack)
  if not pack.provider then return end
  if redis.call('SREM', K.in_flight(pack.provider), pack.id) == 1 then closed_lanes.note_room('provider:' .. pack.provider) end
  if pack.handle then redis.call('HDEL', K.handles(pack.provider), pack.handle) end
  records.put(pack, {handle = false})
end

-- No further call is made for the pack, unless a reviewer attaches it.
local function stand_down(pack)
  redis.call('ZREM', phases.queue_of(pack), pack.id)
  records.put(pack, leases.release(pack))
  stop_filling(pack)
  leave_provider(pack)
end

local function delete(pack)
  stand_down(pack)
  files.release(pack)
  lost.forget_lost_attempts(pack)
  redis.call('SREM', K.unsettled_packs, pack.id)
  redis.call('UNLINK', K.job(pack.id), K.data(pack.id), K.events(pack.id), K.pack_rows(pack.id), K.pack_cancels(pack.id))
end

-- Adds to a row's view what only its pack knows. `data` is a flat list of names and values.
local function show(pack, job, data)
  job.pack_phase, job.pack_token = pack.phase, pack.submit_token
  if not records.IN_FLIGHT[job.state] then
    local ref = redis.call('HGET', K.data(pack.id), 'ref')
    if ref then data[#data + 1], data[#data + 2] = 'ref', ref end
    return
  end
  job.waiting = pack.held_by or (pack.filling and 'packing') or (not pack.token and job.waiting) or nil
  if pack.code then job.code, job.cause = pack.code, pack.cause end
  for _, name in ipairs({'ref', 'progress', 'error'}) do
    local value = redis.call('HGET', K.data(pack.id), name)
    if value then data[#data + 1], data[#data + 2] = name, value end
  end
end

return {
  show = show,
  is_sent = is_sent,
  of_row = of_row,
  close_lane = close_lane,
  stop_filling = stop_filling,
  has_room_for = has_room_for,
  add = add,
  take_place = take_place,
  open = open,
  uncount = uncount,
  remove = remove,
  leave_provider = leave_provider,
  stand_down = stand_down,
  delete = delete,
}
