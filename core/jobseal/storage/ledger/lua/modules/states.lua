-- Changes a job's state, with all that follows from the change.

local batches = require('batches')
local buffered = require('buffered')
local closed_lanes = require('closed_lanes')
local duplicates = require('duplicates')
local holding = require('holding')
local metrics = require('metrics')
local outbox = require('outbox')
local records = require('records')
local reservations = require('reservations')
local sequences = require('sequences')
local streams = require('streams')
local undoing = require('undoing')
local waking = require('waking')

local function leave_flight(job, state, fields)
  if job.provider then
    redis.call('SREM', K.in_flight(job.fallback_provider or job.provider), job.id)
    if job.handle then redis.call('HDEL', K.handles(job.provider), job.handle) end
    fields.handle = false
    closed_lanes.note_room('provider:' .. (job.fallback_provider or job.provider))
  end
  if job.taken then reservations.release(job, state) end
end

-- A retry of the parent would run this child again, so the parent's advice must say that it may have had effects.
local function tell_parent(job, fields)
  local repeats = job.repeatable ~= '1' and (fields.effects or job.effects) or job.doubtful
  if repeats and redis.call('EXISTS', K.job(job.parent)) == 1 then
    redis.call('HSET', K.job(job.parent), 'doubtful_child', job.id)
  end
end

local function conclude(job, fields)
  fields.phase, fields.ended = false, 1
  if job.ending then
    redis.call('HDEL', K.data(job.id), 'ending')
    fields.ending = false
  end
  if job.parent and fields.state ~= 'succeeded' then tell_parent(job, fields) end
  buffered.zadd(K.finished, now, job.id)
  if job.retention then redis.call('ZADD', K.expiring, now + number(job.retention), job.id) end
  if job.noted then redis.call('HDEL', K.data(job.id), 'checkpoint') end
  buffered.hincrby(K.tenant(job.tenant or ''), 'backlog', -1)
  if job.start_by or job.valid_until then redis.call('ZREM', K.last_starts, job.id) end
  if job.pins or job.parent then outbox.notify_waiters(job.id) end
  for target in items(job.after) do
    if redis.call('EXISTS', batches.target_key(target)) == 1 then
      redis.call('HINCRBY', batches.target_key(target), 'pins', -1)
    end
  end
  local parent = job.parent and K.job(job.parent)
  if parent and redis.call('EXISTS', parent) == 1 and redis.call('HINCRBY', parent, 'open_children', -1) == 0 then
    outbox.notify_waiters('c:' .. job.parent)
  end
end

-- This is the only place where a job's state changes.
local function move(job, state, fields, data)
  local before = job.state
  metrics.tally_move(job, state)
  if job.asleep then waking.stop_waiting(job, fields) end
  if job.step and before == 'needs_review' then fields.step = false end
  if job.streamed then streams.follow_move(job, state, fields, data) end
  if before then buffered.zrem(K.by_state(before), job.id) end
  buffered.zadd(K.by_state(state), number(job.seq), job.id)
  if records.IN_FLIGHT[state] then
    local provider = job.fallback_provider or job.provider
    if provider and not records.is_packed(job) then redis.call('SADD', K.in_flight(provider), job.id) end
  elseif records.IN_FLIGHT[before] then
    leave_flight(job, state, fields)
  end
  fields.state, fields.changed = state, now
  if records.FINAL[state] then conclude(job, fields) end
  if not before then fields.first = state .. ' ' .. fields.first end
  records.put(job, fields)
  if before then records.emit(job, state, data) else redis.call('PUBLISH', K.job_channel(job.id), state) end
  if job.hold then holding.note(job) end
  if job.cache_key then duplicates.note_move(job, before) end
  if job.sequences then sequences.note_move(job) end
  if job.batch then batches.count_move(job, before, state) end
  if job.webhook and (records.FINAL[state] or records.NEEDS_A_PERSON[state]) then
    outbox.post_webhook(job, 'job.' .. state)
  end
  if job.webhook and not before and records.on_hold(job) and not records.FINAL[state] then
    outbox.post_webhook(job, 'job.held')
  end
end

-- Records why an attempt or a job stopped, and returns the event's data. `why` has a code, and may have effects, cause,
-- by, message and error (opaque JSON). Effects only grow, since a later attempt that did nothing cannot undo what an
-- earlier one may have done.
local function record_error(job, fields, why)
  fields.code, fields.cause = why.code, why.cause or why.code
  local certainty = CERTAINTY
  if (certainty[why.effects] or 0) > (certainty[job.effects] or 0) then fields.effects = why.effects end
  if why.error then
    redis.call('HSET', K.data(job.id), 'error', why.error)
  else
    redis.call('HDEL', K.data(job.id), 'error')
  end
  return {code = why.code, message = why.message, by = why.by}
end

local function stop(job, state, fields, why)
  if (job.owes or job.stepping) and records.FINAL[state] and undoing.divert(job, state, fields, why) then return end
  move(job, state, fields, record_error(job, fields, why))
end

local function succeed(job, fields, result, artifact)
  if job.code then redis.call('HDEL', K.data(job.id), 'error') end
  redis.call('HSET', K.data(job.id), 'result', result)
  if job.kind == 'generation' then redis.call('HDEL', K.data(job.id), 'output') end
  fields.code, fields.cause, fields.result_artifact = false, false, artifact or false
  move(job, 'succeeded', fields)
end

return {
  move = move,
  record_error = record_error,
  stop = stop,
  succeed = succeed,
}
