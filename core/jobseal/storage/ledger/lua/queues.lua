-- Read the lanes that come after the name `after`, a page at a time. First pause or resume a queue if `action` says so.
-- Out: {ready jobs as {lane, kind, how many, since when the oldest has been, why they wait}, generations that await their
-- next phase call as {lane, how many}, the name to go on after}. The last page has '' for that name, followed by the fields
-- of `terms` and capacity.
--- in: queue action after

local backlogs = require('backlogs')
local base = require('base')
local records = require('records')
local viewing = require('viewing')

if A.action == 'pause' then redis.call('HSET', K.terms, 'paused:' .. A.queue, 1) end
if A.action == 'resume' then redis.call('HDEL', K.terms, 'paused:' .. A.queue) end
if A.action then
  base.recheck('*', now)
  base.touch()
end

-- Until a scheduler takes a dead poller's leases, the generations that it was calling for are in no queue.
local abandoned = {}
for _, worker in ipairs(redis.call('ZRANGE', K.workers, '-inf', now, 'BYSCORE', 'LIMIT', 0, 10)) do
  for _, id in ipairs(redis.call('HRANDFIELD', K.leases(worker), 50)) do
    local job = records.load(id)
    if job and job.state == 'generating' then abandoned[records.lane_of(job)] = number(abandoned[records.lane_of(job)]) + 1 end
  end
end

local PAGE = 50

local names = {}
for _, lane in ipairs(redis.call('HKEYS', K.lanes)) do names[#names + 1] = lane > (A.after or '') and lane or nil end
table.sort(names)

local lanes, in_flight = {}, {}
for place, lane in ipairs(names) do
  if place > PAGE or not backlogs.has_time() then return {lanes, in_flight, names[place - 1]} end
  local kind = string.match(redis.call('HGET', K.terms, 'lane:' .. lane) or 'tool', '^%a+')
  local queue, tool, contract = string.match(lane, '^([^/]*)/([^/]*)/(.*)$')
  local unserved = viewing.stranded({queue = queue, tool = tool, contract = contract, kind = kind})
  for why, part in pairs(redis.call('EXISTS', K.waiting(lane)) == 1 and backlogs.of(lane, unserved) or {}) do
    lanes[#lanes + 1] = {lane, kind, part.count, part.since, why}
  end
  local count = number(abandoned[lane])
  for _, calls_key in ipairs(kind == 'generation' and {K.phase_calls, K.fetches, K.suspects} or {}) do
    count = count + redis.call('ZCARD', calls_key(lane))
  end
  if count > 0 then in_flight[#in_flight + 1] = {lane, count} end
end
return {lanes, in_flight, '', redis.call('HKEYS', K.terms), redis.call('HGETALL', K.capacity)}
