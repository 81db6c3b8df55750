-- Carries out what follows from the way that an attempt ended. The rules are declared in `model/transitions.py`, and
-- docs/reference/states.md shows them as a table.

local cache_entries = require('cache_entries')
local deadlines = require('deadlines')
local dependencies = require('dependencies')
local duplicates = require('duplicates')
local lane_terms = require('lane_terms')
local leases = require('leases')
local phases = require('phases')
local providers = require('providers')
local ready = require('ready')
local records = require('records')
local reservations = require('reservations')
local states = require('states')
local streams = require('streams')
local tokens = require('tokens')
local undoing = require('undoing')
local waking = require('waking')

local NOTHING_DONE = {retry = true, unavailable = true, unstarted = true, waiting = true}
local NOTHING_SENT = {unavailable = true, unstarted = true, unverified = true}
local INTERRUPTED = INTERRUPTING_OUTCOMES

local function again(job, fields, why, delay)
  if job.cancel then return states.stop(job, 'cancelled', fields, {code = 'cancelled', effects = why.effects}) end
  if job.phase then redis.call('HDEL', K.data(job.id), 'ref', 'output') end  -- the provider may have lost that work
  fields.phase, fields.intent, fields.deadline = false, false, false
  ready.enqueue_after(job, delay, fields, why.code and states.record_error(job, fields, why))
end

local function again_or_fail(job, fields, why)
  if not job.cancel and number(job.failures) >= number(job.retries) then return states.stop(job, 'failed', fields, why) end
  fields.failures = number(job.failures) + 1
  again(job, fields, why, why.delay)
end

local function recover_from_crash(job, fields, why)
  if not job.cancel then
    fields.crashes = number(job.crashes) + 1
    if fields.crashes >= CRASHES then return states.stop(job, 'failed', fields, why) end
  end
  again(job, fields, why, 0)
end

local function stop_in(state, job, fields, why)
  local kind = why.kind
  if kind == 'unknown' or kind == 'unverified' then
    if job.intent then why.effects = 'possible' end  -- it has a submit marker, so the provider may have the job
    fields.unverified, fields.step = kind == 'unverified' and '1', why.step
  elseif kind == 'error' or INTERRUPTED[kind] then
    -- A lost worker may only be cut off and still running the tool, so even a cancel is not final.
    if job.cancel and kind ~= 'lost' then return again(job, fields, why, 0) end
    if state == 'needs_review' then fields.lost = kind == 'lost' and job.token end
  end
  states.stop(job, state, fields, why)
end

local function settle_phase_call(job, fields, why)
  local kind = why.kind
  local phase = NEXT_PHASE[kind]
  if job.streamed and (kind == 'error' or INTERRUPTED[kind]) then streams.follow_failed_role(job) end
  fields.effects = EFFECTS_OF_PROGRESS[kind]
  if job.code and (phase or kind == 'pending') then
    fields.code, fields.cause = false, false  -- the role that was failing works again
    redis.call('HDEL', K.data(job.id), 'error')
  end
  if kind == 'submitted' then
    phases.follow(job, fields, why.value, why.handle)
    fields.intent = false
    return phases.enter(job, phase, fields, job.cancel and 0 or why.delay)
  elseif kind == 'ready' then
    if job.phase == 'submitting' then
      -- The submit itself brought the output, so the submit token stands for the reference.
      phases.follow(job, fields, cjson.encode(job.submit_token))
      fields.intent = false
    end
    redis.call('HSET', K.data(job.id), 'output', why.value)
    -- If there is a code, the output is partial. It is fetched and kept, and then the job ends with that code.
    fields.stopping, fields.expires = why.code or false, why.expires or false
    return phases.enter(job, phase, fields, 0)
  elseif kind == 'abandon' then
    fields.stopping, fields.deadline = why.code, now + CANCEL_SECONDS * 1000
    return phases.enter(job, phase, fields, 0)
  elseif kind == 'pending' then
    fields.tries = false
  elseif kind == 'error' then
    fields.tries = number(job.tries) + 1
    states.record_error(job, fields, why)
    if fields.tries <= 10 then records.emit(job, 'warning', {code = why.code, message = why.message}) end
  elseif kind == 'crashed' or kind == 'lost' then
    -- Many phase calls share a poller, so a crash counts against a job only once that job has run alone.
    fields.suspect, fields.crashes = '1', number(job.crashes) + (job.suspect and 1 or 0)
    if fields.crashes >= CRASHES then
      if not job.intent and job.phase == 'submitting' then
        why.effects = 'none'
        return states.stop(job, 'failed', fields, why)
      end
      return states.stop(job, 'needs_review', fields, why)
    end
  else
    fields.suspect = job.suspect or false
  end
  -- A cancel or a webhook that arrived during this phase call could not bring the next call forward, so that is done
  -- now.
  local hurry = job.nudged or (job.cancel and job.phase == 'polling')
  fields.nudged = false
  records.put(job, fields)
  phases.call_after(job, hurry and 0 or why.delay)
end

-- The tool gives up its slot to wait for the children in `targets`, or for 'memory', and then runs again.
-- A workflow gives `wake` too, which `waking.lua` explains.
local function suspend(job, fields, targets, wake)
  if job.cancel then return again(job, fields, {}, 0) end
  fields.crashes = false  -- it made progress, so it did not cause the earlier crashes
  fields.waited = 1
  if wake then
    if not job.ending then
      redis.call('HDEL', K.data(job.id), 'error')
      fields.code, fields.cause = false, false
    end
    return waking.sleep(job, fields, targets, cjson.decode(wake))
  end
  if targets == 'memory' then
    local error = cjson.encode({message = 'Redis is full, so the job waits for room to submit a child.'})
    return again(job, fields, {code = 'redis_full', error = error}, 5000)
  end
  records.put(job, {waits = dependencies.await(job, targets)})
  dependencies.advance(job, fields)
end

local function cost_nothing(job, why)
  if job.state == 'generating' and (job.phase ~= 'submitting' or not job.intent) then
    return job.phase == 'submitting' and (why.kind == 'failed' or why.kind == 'cancelled' or why.kind == 'unverified')
  end
  local declined = why.kind == 'failed' and why.effects == 'none' and why.code ~= 'invalid_result'
  return declined or NOTHING_DONE[why.kind] or (why.kind == 'unverified' and not job.intent)
end

local function action_for(job, kind)
  if job.state == 'generating' then return GENERATION_ACTIONS[kind] end
  if kind == 'timeout' and job.stepping then return 'rerun' end  -- it counts against the step, and not the workflow
  if kind == 'lost' and job.sliced then return 'rerun' end  -- nobody knows which job of the slice was running
  if job.repeatable == '1' then return REPEATABLE_ACTIONS[kind] end
  return UNREPEATABLE_ACTIONS[kind]
end

local function settle(job, why)
  local fields, kind = leases.release(job), why.kind
  fields.suspect, why.delay = false, why.delay or 0
  if INTERRUPTED[kind] then why.effects = EFFECTS_IF_INTERRUPTED[job.effect] or 'possible' end

  if kind == 'unstarted' and job.sliced then
    records.put(job, {attempt = false, started = false, worker = false})
  elseif kind == 'unavailable' or kind == 'unstarted' then
    deadlines.watch(job)
  elseif deadlines.last_start(job) then
    fields.begun = 1
  end

  if job.reserved and cost_nothing(job, why) then reservations.unreserve(job, number(job.reserved)) end
  if job.tokens_held and NOTHING_SENT[kind] and cost_nothing(job, why) then tokens.give_back(job) end
  local turned_away = job.provider and (not job.pack or why.alone) and providers.report_health(job, why)
  if turned_away and not job.cancel then return states.stop(job, 'failed', fields, turned_away) end
  -- After a back-off the job would come just in time for the next probe, and might never reach its fallback.
  if why.health and lane_terms.falls_back(records.lane_of(job)) then why.delay = 0 end

  local action = action_for(job, kind) or 'needs_review'
  if action == 'succeeded' then
    -- An attempt that has not read all its messages runs again.
    if job.messages ~= job.heard and not job.cancel then return suspend(job, fields) end
    local kept = why.cache and duplicates.share(job, why.cache, why.value)
    states.succeed(job, fields, why.value, why.artifact)
    if kept then cache_entries.note_cost(kept, job) end  -- only now, since ending the job may charge its estimate
    return
  end
  if action == 'suspend' then return suspend(job, fields, why.value, why.wake) end
  if action == 'end' then return undoing.finish(job, fields) end
  if action == 'continue' then return settle_phase_call(job, fields, why) end
  if action == 'retry' then return again_or_fail(job, fields, why) end
  if action == 'postpone' then return again(job, fields, why, why.delay) end
  if action == 'put_back' then return again(job, fields, {}, 0) end
  if action == 'rerun' then return again(job, fields, why, 0) end
  if action == 'recover' then return recover_from_crash(job, fields, why) end
  stop_in(action, job, fields, why)
end

return {settle = settle, settle_phase_call = settle_phase_call}
