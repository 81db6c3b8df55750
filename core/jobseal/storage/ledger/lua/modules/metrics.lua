-- Running totals for metrics, in fields named `WHAT|TOOL|PART`, and the failures that are still to be reported.
-- luacheck: read globals UNREPORTED_FAILURES

local buffered = require('buffered')
local money = require('money')
local records = require('records')

local function tally(what, job, part, amount)
  if amount ~= 0 then buffered.hincrby(K.totals, what .. '|' .. (job.tool or '') .. '|' .. part, amount) end
end

local function tally_cost(job, amount)
  money.add(K.totals, 'cost|' .. (job.tool or '') .. '|sum', amount)
end

local BUCKETS = LATENCY_BUCKETS

local function observe(what, job, milliseconds)
  local bucket = 1
  while BUCKETS[bucket] and milliseconds > BUCKETS[bucket] do bucket = bucket + 1 end
  tally(what, job, BUCKETS[bucket] or 'more', 1)
  tally(what, job, 'sum', math.max(0, milliseconds))
end

-- A reviewer's own decision is no news.
local function note_failure(job)
  if job.state == 'needs_review' or redis.call('ZCARD', K.unreported) >= UNREPORTED_FAILURES then return end
  redis.call('ZADD', K.unreported, now, job.id)
end

-- Call this before the record changes.
local function tally_move(job, state)
  if records.IN_FLIGHT[state] and job.state == 'queued' then
    observe('wait', job, now - number(job.changed))
  elseif records.FINAL[state] or state == 'needs_review' then
    if state == 'failed' or state == 'needs_review' then note_failure(job) end
    if job.skills and records.FINAL[state] then
      for skill in items(job.skills) do redis.call('HINCRBY', K.skill_outcomes, skill .. '|' .. state, 1) end
    end
    if job.started then observe(state, job, now - number(job.started)) else tally(state, job, 'unstarted', 1) end
  end
end

return {tally_cost = tally_cost, tally_move = tally_move}
