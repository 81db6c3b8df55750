-- An attempt reserves a place at each of its limiters when it starts, and gives them back when it ends. Money is
-- reserved in whole millionths, since a service of release 0.1 may be the one that gives it back.

local base = require('base')
local budgets = require('budgets')
local closed_lanes = require('closed_lanes')
local fairness = require('fairness')
local lane_terms = require('lane_terms')
local limiters = require('limiters')
local lineage = require('lineage')
local metrics = require('metrics')
local money = require('money')
local observed_costs = require('observed_costs')
local records = require('records')
local tokens = require('tokens')
local wakeups = require('wakeups')

local function enter(limiter, job)
  redis.call('SADD', K.running(limiter), job.id)
  local limit = limiters.limit_of(limiter)
  if number(limit.count) == 0 then return end
  local paced = math.max(limiters.paced_until(limiter, limit), now) + limit.period / limit.count
  redis.call('SET', K.paced(limiter), paced, 'PXAT', math.ceil(paced))
  redis.call('LPUSH', K.starts(limiter), now)
  redis.call('LTRIM', K.starts(limiter), 0, limit.count - 1)
  redis.call('PEXPIRE', K.starts(limiter), limit.period)
end

local QUEUES_IN_ORDER = 100  -- how many of a budget's throttled queues are tried in their order, before the cheapest

local function unthrottle_and_wake(wait_queue)
  local lane = fairness.unthrottle(wait_queue)
  wakeups.wake(lane, lane_terms.of(lane).kind, 1)
end

local function reopen_budget(limiter, most)
  local wait_queues = redis.call('ZRANGE', K.throttled(limiter), 0, QUEUES_IN_ORDER)
  local room, costs = limiters.room_in(limiter), K.throttled_costs(limiter)
  if #wait_queues == 0 then return redis.call('UNLINK', costs) end
  if #wait_queues > QUEUES_IN_ORDER and room >= 1 then
    local cheap = redis.call('ZRANGE', costs, 0, room < math.huge and room or '+inf', 'BYSCORE', 'LIMIT', 0, QUEUES_IN_ORDER)
    for _, wait_queue in ipairs(cheap) do wait_queues[#wait_queues + 1] = wait_queue end
    if #cheap == QUEUES_IN_ORDER and not select(2, limiters.room_in(limiter)) then base.recheck(limiter, now + 50) end
    -- Release 0.1 throttles wait queues without recording their costs. `recheck_throttled.lua` finds those.
    if redis.call('ZCARD', costs) < redis.call('ZCARD', K.throttled(limiter)) then
      redis.call('SADD', K.changed_limits, limiter)
    end
  end
  for _, wait_queue in ipairs(wait_queues) do
    if most == 0 then return base.recheck(limiter, now + 50) end
    if redis.call('HGET', K.throttled_by, wait_queue) ~= limiter then
      redis.call('ZREM', costs, wait_queue)
    elseif budgets.fits(wait_queue, limiter) then
      redis.call('HDEL', K.batch(budgets.batch_in(wait_queue)), 'told:out_of_budget')
      unthrottle_and_wake(wait_queue)
      most = most - 1
    end
  end
end

-- Unthrottles up to `most` of a limiter's wait queues, if they could pass. A limit is closed to all queues or to none,
-- but a budget that has no room for one queue may have room for a cheaper one.
local function reopen(limiter, most)
  if limiters.account_of(limiter) then return reopen_budget(limiter, most) end
  for count, wait_queue in ipairs(redis.call('ZRANGE', K.throttled(limiter), 0, most)) do
    -- The queues that were put back may have no worker, or be throttled by another limiter. The rest must not wait for
    -- them.
    if count > most then return base.recheck(limiter, now + 50) end
    local why, time = limiters.closed(limiter)
    if why then return time and base.recheck(limiter, time) end
    unthrottle_and_wake(wait_queue)
  end
end

local function add_to_accounts(job, field, amount)
  local batch = job.batch or job.group
  if batch and redis.call('EXISTS', K.batch(batch)) == 1 then money.add(K.batch(batch), field, amount) end
  money.add(K.tenant(job.tenant or ''), field, amount)
end

local function add_cost(job, amount)
  records.put(job, money.fields('cost', money.plus(money.of(job, 'cost'), amount)))
  add_to_accounts(job, 'spent', amount)
  metrics.tally_cost(job, amount)
  lineage.add_to_ancestors(job, 'children_cost', amount)
end

local function unreserve(job, amount)
  if amount == 0 then return end
  records.put(job, {reserved = number(job.reserved) - amount})
  add_to_accounts(job, 'reserved', {0 - amount, 0})
end

-- A job without an estimate reserves as much as the dearest of its kind has cost, or else all that is left.
local function amount_for(job, seen)
  if not seen or seen.peak == 0 then return job.estimate end
  return string.format('%.0f', math.max(0, math.min(math.ceil(seen.peak / 1e6), math.floor(limiters.room_for(seen) / 1e6))))
end

local function reserve(job, terms)
  local seen = observed_costs.of(job)
  if not (terms.limits or job.gates or job.estimate or seen) then return end
  local taken = (terms.limits or '') .. ',' .. (job.gates or '') .. (seen and ',' .. seen.limiter or '')
  local amount = not job.ending and amount_for(job, seen)
  for limiter in items(taken) do enter(limiter, job) end
  local fields = {taken = taken, reserved = amount or false, attempt_cost = seen and 0 or false}
  -- A replay goes on with the same work, so what that has cost so far still stands for its estimate.
  if not (job.workflow or job.waited) then fields.charged, fields.assumed, fields.assumed_rounding = false, false, false end
  fields.waited = false
  records.put(job, fields)
  if amount then add_to_accounts(job, 'reserved', {number(amount), 0}) end
  if job.tokens then tokens.hold(job) end
end

-- An attempt that neither charged nor succeeded says nothing of what the next will cost.
local function observe(job, state)
  local limiter = string.match(job.taken, ',(%?[^,]+)$')
  if limiter and (job.charged or state == 'succeeded') then observed_costs.record(limiter, number(job.attempt_cost)) end
  records.put(job, {attempt_cost = false})
end

-- An attempt that reported no charge of its own is assumed to have cost its estimate.
local function release(job, state)
  local taken, rest, budgeted = job.taken, number(job.reserved), job.estimate or job.attempt_cost
  if job.attempt_cost then observe(job, state) end
  unreserve(job, rest)
  if rest > 0 and job.estimate and not (job.charged or job.assumed) then
    add_cost(job, money.of(job, 'estimate'))
    records.put(job, money.fields('assumed', money.of(job, 'estimate')))
  end
  if job.tokens_held then tokens.release(job) end
  if taken then records.put(job, {taken = false, reserved = false}) end
  for limiter in items(taken) do
    redis.call('SREM', K.running(limiter), job.id)
    if string.find(limiter, ':', 1, true) then reopen(limiter, 1) else closed_lanes.note_room('limit:' .. limiter) end
  end
  for _, limiter in ipairs(budgeted and limiters.of_job(job) or {}) do
    if limiters.account_of(limiter) then reopen(limiter, 1) end
  end
end

local function charge(job, amount)
  local assumed = money.of(job, 'assumed')  -- set if a generation was given up, and is now being polled again
  records.put(job, {charged = 1, assumed = false, assumed_rounding = false})
  add_cost(job, money.minus(amount, assumed))
  if job.attempt_cost then
    records.put(job, {attempt_cost = string.format('%.0f', math.max(0, job.attempt_cost + money.trillionths(amount)))})
  end
  unreserve(job, math.max(0, math.min(amount[1], number(job.reserved))))
end

-- The attempt is known to have cost only what it charged, so its estimates do not count.
local function waive(job)
  if job.tokens_held then tokens.give_back(job) end
  unreserve(job, number(job.reserved))
  if job.assumed then charge(job, {0, 0}) end
end

return {
  reopen = reopen,
  unreserve = unreserve,
  reserve = reserve,
  release = release,
  charge = charge,
  waive = waive,
}
