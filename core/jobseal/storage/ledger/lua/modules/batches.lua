-- A batch's record. It counts each row's latest job by state, in the fields `n:STATE`.

local base = require('base')
local buffered = require('buffered')
local outbox = require('outbox')
local records = require('records')

local function load(id)
  local batch = id and base.read_hash(K.batch(id))
  if not (batch and batch.name) then return nil end
  batch.id = id
  return batch
end

-- Finds a batch by its name within `tenant`, or by its id. `scope` is the tenant that the caller is restricted to, if
-- any.
local function find(reference, tenant, scope)
  local batch = load(redis.call('GET', K.batch_name(tenant, reference)) or reference)
  if batch and batch.tenant == (scope or batch.tenant) then return batch end
end

local function row_id(batch, index)
  return string.format('%s%08x', string.sub(batch.id, 1, 24), index + 1)
end

-- Returns nil while the batch has not ended. If some rows failed and others were called off, the larger part decides.
local function outcome(batch)
  if not batch.ended then return nil end
  local unsubmitted = number(batch.total) - number(batch.loaded)
  if number(batch['n:failed']) >= math.max(1, number(batch['n:cancelled']) + unsubmitted) then return 'failed' end
  return (number(batch['n:cancelled']) > 0 or batch.stopped) and 'cancelled' or 'succeeded'
end

local function end_if_done(id)
  local batch = load(id)
  local loaded = batch.stopped or number(batch.loaded) >= number(batch.total)
  if batch.ended or number(batch.open) > 0 or not loaded then return end
  batch.ended = now
  redis.call('HSET', K.batch(id), 'ended', now)
  redis.call('ZADD', K.finished_batches, now, id)
  if batch.retention then redis.call('ZADD', K.expiring, now + number(batch.retention), 'b:' .. id) end
  outbox.notify_waiters('b:' .. id)
  if batch.webhook then outbox.post_webhook(batch, 'batch.' .. outcome(batch)) end
end

local function reopen(id)
  if redis.call('HDEL', K.batch(id), 'ended') == 1 then redis.call('ZREM', K.finished_batches, id) end
end

-- Sends an event to the batch's webhook. It is not sent again until the field `told:WHAT` is removed.
local function alert(id, what)
  local batch = load(id)
  if batch and batch.webhook and redis.call('HSETNX', K.batch(id), 'told:' .. what, 1) == 1 then
    outbox.post_webhook(batch, 'batch.' .. what)
  end
end

local function count_move(job, before, after)
  local key = K.batch(job.batch)
  if redis.call('EXISTS', key) == 0 then return end
  local loading = before == 'awaiting_approval'
    and number(redis.call('HGET', key, 'loaded')) < number(redis.call('HGET', key, 'total'))
  if before and redis.call('HINCRBY', key, 'n:' .. before, -1) == 0 and records.NEEDS_A_PERSON[before] and not loading then
    redis.call('HDEL', key, 'told:' .. before)
  end
  if before then redis.call('HINCRBY', key, 'n:' .. after, 1) else buffered.hincrby(key, 'n:' .. after, 1) end
  if records.NEEDS_A_PERSON[after] then alert(job.batch, after) end
  if not before then
    buffered.hincrby(key, 'open', 1)
    if records.on_hold(job) and redis.call('HINCRBY', key, 'held', 1) == 1 then alert(job.batch, 'held') end
  end
  if records.FINAL[after] then
    if number(job.waits) > 0 then redis.call('SREM', K.waiters('p:' .. job.batch), job.id) end
    if records.on_hold(job) then redis.call('HINCRBY', key, 'held', -1) end
    if redis.call('HINCRBY', key, 'open', -1) == 0 then end_if_done(job.batch) end
  end
end

-- Returns what a new job waits for. While its batch has a pilot, a row outside the pilot also waits for p:BATCH.
local function targets_of(job)
  local pilot = job.batch and tonumber(redis.call('HGET', K.batch(job.batch), 'pilot'))
  if not pilot or number(job.row) <= pilot then return job.after end
  return (job.after and job.after .. ',' or '') .. 'p:' .. job.batch
end

-- Returns the key of something that a job may wait for. The target is a job's id, or b:ID for a batch.
local function target_key(target)
  local batch = string.match(target, '^b:(.*)$')
  return batch and K.batch(batch) or K.job(target)
end

return {
  load = load,
  find = find,
  row_id = row_id,
  outcome = outcome,
  end_if_done = end_if_done,
  reopen = reopen,
  alert = alert,
  count_move = count_move,
  targets_of = targets_of,
  target_key = target_key,
}
