-- Builds the views of jobs and batches that readers get.

local batches = require('batches')
local duplicates = require('duplicates')
local fairness = require('fairness')
local holding = require('holding')
local lane_terms = require('lane_terms')
local limiters = require('limiters')
local lineage = require('lineage')
local packs = require('packs')
local providers = require('providers')
local records = require('records')
local sequences = require('sequences')

-- Returns why no worker can take the job further, or nil if a live worker can.
local function stranded(job)
  local slots = redis.call('HMGET', K.capacity, records.lane_of(job), (job.queue or '') .. '/' .. (job.kind or ''))
  if not slots[1] then return slots[2] and 'no_compatible_worker' or 'no_worker' end
end

-- Estimates how many of its lane's jobs start before this one, assuming that the other tenants and groups use all their
-- turns.
local function position(job)
  local at = fairness.location_of(job)
  local ahead = redis.call('ZRANK', at.wait_queue and K.wait_queue(at.wait_queue) or at.ready, job.id)
  if not ahead then return nil end
  local groups = redis.call('ZCARD', K.groups(at.lane .. '|' .. at.tenant))
  local takers = math.max(1, redis.call('ZCARD', K.tenants(at.lane))) * math.max(1, groups)
  return math.min(redis.call('ZCARD', K.waiting(at.lane)), (ahead + 1) * takers)
end

-- Returns why a wait queue is throttled, and by which limiter. Returns nil if it is not, or is about to be put back.
local function wait_queue_closed(wait_queue)
  local limiter = wait_queue and redis.call('HGET', K.throttled_by, wait_queue)
  if limiter then return (limiters.closed_to_queue(wait_queue, limiter)), limiter end
end

-- Returns why a ready job that has a worker has not started. `closed` is what holds back its whole lane, if anything
-- does. A lane's limits open again by themselves, so an empty budget is the better explanation.
local function why_queued(job, closed)
  if closed == 'paused' or closed == 'provider_unhealthy' then return closed end
  local own = limiters.closed_to_job(job) or wait_queue_closed(fairness.location_of(job).wait_queue)
  return own == 'budget' and own or closed or own or 'slots_busy'
end

local function why_waiting(job)
  if job.hold and holding.is_held(job) then return 'held' end
  if job.aside then return job.aside end
  if job.awaits_turn then
    job.behind, job.position = sequences.ahead_of(job)
    return stranded(job) or 'earlier_job'
  end
  if job.debounced and job.state == 'scheduled' and not job.attempt then return 'debounce' end
  if job.state == 'queued' then
    job.position = position(job)
    return stranded(job) or why_queued(job, (lane_terms.closed(lane_terms.of(records.lane_of(job)))))
  end
  if job.asleep then return job.listens and 'signal' or number(job.waits) > 0 and 'children' or 'timer' end
  if job.state == 'blocked' and batches.targets_of(job) ~= job.after then return 'pilot' end
  if job.state == 'blocked' then return job.started and 'children' or 'upstream' end
  if job.state == 'generating' and not job.token then
    return stranded(job) or providers.held(providers.load(job.provider), false)
  end
  if job.state == 'scheduled' and job.code == 'redis_full' then return 'redis_full' end
  if job.state == 'scheduled' and job.code == 'unavailable' then return 'provider_unhealthy' end
end

-- Returns the job's record, with the reason that it waits, and its data.
local function job_view(job)
  job.now, job.waiting = now, why_waiting(job)
  if job.burst then job.retried_as = lineage.next_after(job.id, job.retried_as, job.burst) end
  job.batch_name = job.batch and redis.call('HGET', K.batch(job.batch), 'name') or nil
  local data = {'call', redis.call('GET', K.call(job.id)) or ''}
  for _, name in ipairs(redis.call('HKEYS', K.data(job.id))) do
    if name ~= 'checkpoint' and name ~= 'output' and name ~= 'pin' then
      data[#data + 1] = name
      data[#data + 1] = redis.call('HGET', K.data(job.id), name)
    end
  end
  local pack = job.pack and not records.FINAL[job.state] and packs.of_row(job)
  if pack then packs.show(pack, job, data) end
  return {cjson.encode(job), data}
end

local function size_of(shown)
  local bytes = #shown[1]
  for _, text in ipairs(shown[2]) do bytes = bytes + #text end
  return bytes
end

-- Returns 'batch' or 'tenant' if that one's budget holds back the batch's rows or their children, and no other job's
-- ending could change that.
local function out_of_budget(batch)
  local why, limiter = wait_queue_closed(redis.call('ZRANGE', K.throttled('$b:' .. batch.id), 0, 0)[1] or batch.short)
  local account = why == 'budget' and limiters.account_of(limiter)
  if account and number(redis.call('HGET', account, 'reserved')) <= number(batch.reserved) then
    return account == K.batch(batch.id) and 'batch' or 'tenant'
  end
end

-- After a deploy, its rows may be in another lane than the one that it began in.
local function rows_stranded(batch)
  local moving = batch.moved_to and redis.call('EXISTS', K.waiting(batch.moved_to)) == 1
  return not (moving and redis.call('HEXISTS', K.capacity, batch.moved_to) == 1) and stranded(batch) or nil
end

local function batch_view(batch)
  local aside = redis.call('SCARD', K.rows_aside(batch.id))
  local awaited = aside > 0 and duplicates.state_of_rows(batch)
  batch.behind_review = awaited == 'review' and aside or nil
  local behind = redis.call('SCARD', K.rows_behind(batch.id))
  if behind > 0 and sequences.rows_await_review(batch) then batch.behind_review = number(batch.behind_review) + behind end
  batch.held_back = batch.pilot and redis.call('SCARD', K.waiters('p:' .. batch.id))
  if number(batch.held_back) > 0 and batch.held_back == number(batch.open) then
    batch.waiting = 'pilot'
  elseif number(batch.held) > 0 then
    batch.waiting = 'held'
  elseif awaited == 'progress' then
    batch.waiting = number(batch['n:queued']) > aside and rows_stranded(batch) or nil
  elseif number(batch['n:queued']) > 0 then
    local lane = records.lane_of(batch)
    batch.waiting = rows_stranded(batch) or (out_of_budget(batch) and 'budget') or lane_terms.closed(lane_terms.of(lane))
      or lane_terms.closed(lane_terms.of((string.gsub(lane, 'x?$', 'o%0', 1))))  -- the lane of its rows that have a layout
      or (behind == number(batch['n:queued']) and 'earlier_job' or nil)
  elseif number(batch['n:blocked']) > 0 and out_of_budget(batch) then
    batch.waiting = 'budget'
  end
  batch.stopped_by = batch.waiting == 'budget' and out_of_budget(batch) or nil
  batch.outcome, batch.skipped = batches.outcome(batch), redis.call('HLEN', K.skipped(batch.id)) + number(batch.erased_skips)
  return cjson.encode(batch)
end

return {
  stranded = stranded,
  why_queued = why_queued,
  job_view = job_view,
  size_of = size_of,
  batch_view = batch_view,
}
