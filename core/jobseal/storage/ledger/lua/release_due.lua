-- Make scheduled jobs and sleeping workflows ready once their time has come, fail the jobs that did not start in time,
-- and check the limiters and lanes that are due for it.
-- Out: milliseconds until there is more to do, or -1. Events: queued, failed.
--- in: limit:number

local base = require('base')
local lane_upkeep = require('lane_upkeep')
local ready = require('ready')
local records = require('records')
local reservations = require('reservations')
local waking = require('waking')

local function due(key, time, most)
  local members = redis.call('ZRANGE', key, '-inf', time, 'BYSCORE', 'LIMIT', 0, most)
  if members[1] then redis.call('ZREM', key, unpack(members)) end
  return ipairs(members)
end

for _, id in due(K.scheduled, now, A.limit) do
  local job = records.load(id)
  if job and job.state == 'scheduled' then
    -- It cannot have run before it was due, whatever the ledger has forgotten.
    ready.enqueue(job, {origin = job.origin or (job.repeatable ~= '1' and job.due)})
  end
end
for _, id in due(K.timers, now, A.limit) do waking.wake_by_id(id) end
for _, id in due(K.last_starts, now - 1, A.limit / 2) do
  local job = records.load(id)
  if job then ready.expire_if_late(job) end
end
local rechecks = redis.call('ZRANGE', K.rechecks, '-inf', now, 'BYSCORE', 'LIMIT', 0, 20, 'WITHSCORES')
if rechecks[1] then redis.call('ZREMRANGEBYRANK', K.rechecks, 0, #rechecks / 2 - 1) end
for i = 1, #rechecks, 2 do
  local what, since = rechecks[i], tonumber(rechecks[i + 1])
  if string.sub(what, 1, 1) == '*' then
    ready.wake_lanes(lane_upkeep.recheck(string.sub(what, 2), since), 1)
  else
    reservations.reopen(what, 5)
  end
end

local soonest = math.huge
for _, key in ipairs({K.scheduled, K.timers, K.last_starts, K.rechecks}) do
  soonest = math.min(soonest, base.first_score(key) or math.huge)
end
return soonest == math.huge and -1 or math.max(0, soonest - now)
