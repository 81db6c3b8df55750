-- Adds jobs to the ready queues, and takes the next one that may start.

local base = require('base')
local budgets = require('budgets')
local deadlines = require('deadlines')
local duplicates = require('duplicates')
local fairness = require('fairness')
local lane_sets = require('lane_sets')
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

local may_pass = 50  -- how many more wait queues this call may throttle, or entries it may skip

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

-- Returns the next few lanes in the set `served` that have a job and are open, each with its terms, and the time at
-- which the first of the closed ones opens.
local function lanes_in(served)
  return lane_sets.next_lanes(lane_sets.of(served), {})
end

-- The same for all of a worker's lanes.
local function lanes_for(worker)
  local open, soonest = lanes_in(K.serves_singly(worker))
  local _, shared_soonest = lane_sets.next_lanes(lane_sets.of(K.serves_shared(worker)), open)
  return open, math.min(soonest, shared_soonest)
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

-- The same as `lane_sets.next_job`, for a pack that is filling. The pack has passed its provider, and closed the lane
-- itself.
local function next_row(pack)
  local lane = records.lane_of(pack)
  local terms = lane_terms.of(lane)
  terms.provider, terms.filling = nil, nil
  return not lane_terms.closed(terms) and fairness.peek(lane, pack.tenant), terms
end

local budgeted = {}  -- by tenant

local function has_budget(tenant)
  if budgeted[tenant] == nil then budgeted[tenant] = redis.call('HEXISTS', K.tenant(tenant), 'budget') == 1 end
  return budgeted[tenant]
end

local function load_queued(id)
  local job = records.load(id)
  return job and job.state == 'queued' and job  -- or else its record was removed or changed by hand
end

-- Returns the job of a wait queue that its limiters let start: the first one, or a cheaper one that a budget allows.
-- If there is none, it throttles the queue.
local function pass_limiters(at, job, terms)
  if terms.provider and terms.provider.state then probes.give_way(terms.provider, job) end
  local why, time, limiter = limiters.closed_to_job(job)
  if not why then return job end
  if why == 'budget' and job.estimate then
    local cheaper
    cheaper, limiter = budgets.affordable(at.wait_queue, job)
    if cheaper then return load_queued(cheaper) or fairness.remove(at, cheaper) end
  end
  throttle_wait_queue(at, limiter, time)
end

-- Returns the job to try at this location. If there is none, it has moved the first job out of the way.
local function candidate(at, terms)
  local job = load_queued(at.id)
  if not job then return fairness.remove(at, at.id) end
  if at.wait_queue then return pass_limiters(at, job, terms) end
  if not has_budget(at.tenant) then return job end
  fairness.remove(at, job.id)
  records.put(job, {gates = '^:budgeted'})
  fairness.add(job)
end

local function start(at, job, terms)
  fairness.note_turn(at)
  if terms.fallback or job.fallback then
    local provider = terms.fallback and terms.provider.name
    records.put(job, {fallback = terms.fallback or false, fallback_provider = provider or false})
  end
  if terms.provider then providers.note_claim(terms.provider, job, true) end
  if terms.limits or at.wait_queue then reservations.reserve(job, terms) end
  if terms.provider or terms.limits or records.is_packed(job) then lane_sets.forget_terms() end
  return job
end

-- Takes the next job of the lanes in the set `served`, or else the next row for `pack`. Without a job, it may also
-- return 'more' if another call could find one, or 'full' if the pack is too large for the next job. If the next job
-- fails the test `wanted(job, terms)`, it is left where it is, and nothing is taken.
local function take(served, pack, wanted)
  local find_next, among = pack and next_row or lane_sets.next_job, pack or lane_sets.of(served)
  while may_pass > 0 do
    local at, terms, more = find_next(among)
    if more then break end
    if not at then return nil end
    local job = candidate(at, terms)
    if job then
      if wanted and not wanted(job, terms) then return nil end
      if job.tokens and tokens.make_wait(job, terms) then
        lane_sets.forget_terms()
      elseif pack and not packs.has_room_for(pack, job) then
        return nil, 'full'
      else
        fairness.remove(at, job.id)
        if not stop_if_barred(job) and not fail_if_over_limit(job, terms) then return start(at, job, terms) end
      end
    end
    may_pass = may_pass - 1
  end
  if not pack then wake_lanes(lanes_in(served), 1) end
  return nil, 'more'
end

return {
  make_ready = make_ready,
  enqueue = enqueue,
  enqueue_after = enqueue_after,
  withdraw = withdraw,
  expire_if_late = expire_if_late,
  lanes_in = lanes_in,
  lanes_for = lanes_for,
  wake_lanes = wake_lanes,
  take = take,
}
