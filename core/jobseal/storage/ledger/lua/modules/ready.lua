-- Adds jobs to the ready queues, and takes the next one that may start.

local base = require('base')
local budgets = require('budgets')
local deadlines = require('deadlines')
local duplicates = require('duplicates')
local fairness = require('fairness')
local lane_terms = require('lane_terms')
local limiters = require('limiters')
local lineage = require('lineage')
local packs = require('packs')
local probes = require('probes')
local providers = require('providers')
local records = require('records')
local reservations = require('reservations')
local rewinds = require('rewinds')
local sequences = require('sequences')
local states = require('states')
local tokens = require('tokens')
local wakeups = require('wakeups')

local PASSES = 50  -- how many wait queues one claim may throttle, or entries it may skip

local function make_ready(job)
  if job.sequences and sequences.hold_back(job) then return end
  if job.cache_key and duplicates.set_aside(job) then return end
  fairness.add(job)
  wakeups.wake(records.lane_of(job), job.kind, 1)
end

local function enqueue(job, fields, data)
  fields.due = false
  states.move(job, 'queued', fields, data)
  if not records.on_hold(job) then make_ready(job) end
end

local function enqueue_after(job, delay, fields, data)
  if delay <= 0 then return enqueue(job, fields, data) end
  fields.due = now + delay
  states.move(job, 'scheduled', fields, data)
  redis.call('ZADD', K.scheduled, job.due, job.id)
  base.notify_scheduler(job.due)
end

-- Takes a job that has not started out of the schedule and the ready queues.
local function withdraw(job)
  redis.call('ZREM', K.scheduled, job.id)
  fairness.remove(fairness.location_of(job), job.id)
end

local function expire_if_late(job)
  if not records.WAITING[job.state] or (deadlines.last_start(job) or now) >= now then return false end
  withdraw(job)
  return deadlines.fail_if_late(job)
end

-- Returns those of the lanes that nothing holds back, each with its terms, and the time at which the first of the
-- others opens.
local function open_lanes(lanes)
  local open, soonest = {}, math.huge
  for _, lane in ipairs(lanes) do
    local terms = lane_terms.of(lane)
    local why, time = lane_terms.closed(terms)
    if not why then open[lane] = terms end
    soonest = math.min(soonest, time or math.huge)
  end
  if soonest < math.huge then base.recheck('*', soonest) end
  return open, soonest
end

local function lanes_in(served)
  return open_lanes(redis.call('SINTER', K.heads, served))
end

local function lanes_for(worker)
  return lanes_in(K.serves(worker))
end

local function wake_lanes(open, count)
  for lane, terms in pairs(open) do wakeups.wake(lane, terms.kind, math.min(count, redis.call('ZCARD', K.waiting(lane)))) end
end

local function throttle_wait_queue(at, limiter, time)
  fairness.throttle(at, limiter)
  if time then base.recheck(limiter, time) end
  if limiters.account_of(limiter) and budgets.fits(at.wait_queue, limiter) then base.recheck(limiter, now) end
end

-- Cancels a child that its family's cancel, or a message to its parent, has not reached yet. The child must already be
-- out of the ready queues.
local function cancel_with_family(job)
  local by = not job.ending and lineage.cancelled_above(job)
  local superseded = not (by or job.started or job.effects)
    and number(job.seq) <= number(redis.call('HGET', K.job(job.parent), 'steered_after'))
  if by or superseded then
    states.stop(job, 'cancelled', {cancel = '1'}, {code = by and 'cancelled' or 'superseded', by = by})
  end
  return by or superseded
end

local function fail_if_over_limit(job, terms)
  local why = job.tokens and tokens.over_limit(job, terms)
  if why then states.stop(job, 'failed', {}, why) end
  return why
end

-- Ends a job that must not start after all, sends it to review, or sets it aside. Returns whether it did any of those.
local function stop_if_barred(job)
  return deadlines.fail_if_late(job) or (job.parent and cancel_with_family(job)) or rewinds.review_if_forgotten(job)
    or (job.sequences and sequences.hold_back(job)) or (job.cache_key and duplicates.set_aside(job))
end

-- The same as `lanes_in`, for a pack that is filling. The pack has passed its provider, and closed the lane itself.
local function lane_open_to(pack)
  local lane = records.lane_of(pack)
  local terms = lane_terms.of(lane)
  terms.provider, terms.filling = nil, nil
  return {[lane] = not lane_terms.closed(terms) and terms or nil}
end

-- Takes the next job of the lanes in the set `served`, or else the next row for `pack`. Without a job, it may also
-- return 'more' if another call could find one, or 'full' if the pack is too large for the next job. If the next job
-- fails `wanted(job, terms)`, it is left where it is, and nothing is taken.
local function take(served, pack, wanted)
  local find_open = pack and lane_open_to or lanes_in
  local open = find_open(pack or served)
  for _ = 1, PASSES do
    local best
    for lane in pairs(open) do
      local at = fairness.peek(lane, pack and pack.tenant)
      if not at then open[lane] = nil elseif not best or fairness.comes_before(at, best) then best = at end
    end
    if not best then return nil end
    local job = records.load(best.id)
    local queued = job and job.state == 'queued'  -- or else its record was removed or changed by hand
    if queued and wanted and not wanted(job, open[best.lane]) then return nil end
    local why, time, limiter
    if queued and best.wait_queue then
      local provider = open[best.lane].provider
      if provider and provider.state then probes.give_way(provider, job) end
      why, time, limiter = limiters.closed_to_job(job)
    end
    if why == 'budget' and job.estimate then
      local cheaper
      cheaper, limiter = budgets.affordable(best.wait_queue, job)
      if cheaper then
        best.id, job, why = cheaper, records.load(cheaper), nil
        queued = job and job.state == 'queued'
        if queued and wanted and not wanted(job, open[best.lane]) then return nil end
      end
    end
    if queued and not best.wait_queue and redis.call('HEXISTS', K.tenant(best.tenant), 'budget') == 1 then
      fairness.remove(best, best.id)
      records.put(job, {gates = '^:budgeted'})
      fairness.add(job)
    elseif why then
      throttle_wait_queue(best, limiter, time)
    elseif queued and job.tokens and tokens.make_wait(job, open[best.lane]) then
      open = find_open(pack or served)
    elseif queued and pack and not packs.has_room_for(pack, job) then
      return nil, 'full'
    else
      fairness.remove(best, best.id)
      if queued and not stop_if_barred(job) and not fail_if_over_limit(job, open[best.lane]) then
        fairness.note_turn(best)
        local terms = open[best.lane]
        if terms.fallback or job.fallback then
          local provider = terms.fallback and terms.provider.name
          records.put(job, {fallback = terms.fallback or false, fallback_provider = provider or false})
        end
        if terms.provider then providers.note_claim(terms.provider, job, true) end
        if terms.limits or best.wait_queue then reservations.reserve(job, terms) end
        return job
      end
    end
  end
  wake_lanes(open, 1)
  return nil, 'more'
end

return {
  make_ready = make_ready,
  enqueue = enqueue,
  enqueue_after = enqueue_after,
  withdraw = withdraw,
  expire_if_late = expire_if_late,
  open_lanes = open_lanes,
  lanes_in = lanes_in,
  lanes_for = lanes_for,
  wake_lanes = wake_lanes,
  take = take,
}
