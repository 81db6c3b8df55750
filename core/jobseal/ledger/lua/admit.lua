-- Admit a sealed order as a job: a new one, the retry of another, or the child of the attempt that holds `parent_token`.
-- Out: {'ok', the job's id or with `show` its view} or a refusal. Events: its first state, with the preflight's decision.
-- Without allow-oom, Redis itself refuses this script at its memory limit.
--- in: order max_backlog:number confirm parent_token show
--- use: admission view
--- flags: none

local order = cjson.decode(A.order)
local record = order.record

local function answer(id)
  if not A.show then return {'ok', id} end
  local job = load(id)
  return job and {'ok', view(job)} or {'job_not_found', id}
end

local function existing(id)
  touch()
  return answer(id)
end

local first = load(record.id)
local keyed = not first and record.key and redis.call('GET', K.idempotency(record.tenant, record.key))
first = first or keyed and load(keyed)
if first then
  if (keyed or record.parent) and first.request ~= record.request then
    return {keyed and 'idempotency_mismatch' or 'child_mismatch', first.id}
  end
  -- This snapshot has no record of its own, so only the first job can stand guard until it expires.
  if number(record.keep) > number(first.keep) then put(first, {keep = record.keep}) end
  return existing(first.id)
end
if record.keep and record.keep < now then return {'snapshot_expired'} end
if order.missing_file then return {'missing_file', order.missing_file} end

local old = record.retry_of and load(record.retry_of)
if record.retry_of then
  if not old then return {'job_not_found', record.retry_of} end
  if old.retried_as then return existing(old.retried_as) end
  local replaceable = old.state == 'queued' and stranded(old)
  if old.state ~= 'failed' and old.state ~= 'cancelled' and not replaceable then return {'not_retryable', old.state} end
  if old.effects and not A.confirm then return {'had_effects'} end
  if old.batch and redis.call('HEXISTS', K.batch(old.batch), 'cancelling') == 1 then return {'being_cancelled'} end
end
local parent = record.parent and load(record.parent)
if record.parent then
  if not parent or parent.token ~= A.parent_token or parent.cancel then return {'parent_stopped'} end
  if parent.messages ~= parent.heard then return {'steered'} end
  if number(parent.depth) >= GENERATIONS_OF_JOBS then return {'too_deep', GENERATIONS_OF_JOBS} end
  if redis.call('ZCARD', K.children(parent.id)) >= CHILDREN then return {'too_many_children', CHILDREN} end
end
local refusal = obstacle(order, A.max_backlog)
if refusal then return refusal end

if parent then
  record.depth, record.group = number(parent.depth) + 1, parent.batch or parent.group
  redis.call('HINCRBY', K.job(parent.id), 'open_children', 1)
  -- Retrying the parent makes new children, so what these do counts as its own doing.
  if record.effect ~= 'read' and not parent.effects then put(parent, {effects = 'possible'}) end
end
local in_batch = old and old.batch and load_batch(old.batch)
if old then record.group = old.group end
if in_batch then
  take_up_again(old.batch)
  redis.call('HINCRBY', K.batch(old.batch), 'open', 1)  -- so that it cannot end before the old job is uncounted
end

local job = admit(order)
if parent then redis.call('ZADD', K.children(parent.id), job.seq, job.id) end
if old then
  put(old, {retried_as = job.id})
  if redis.call('ZREM', K.archived, old.id) == 1 then redis.call('ZADD', K.finished, 0, old.id) end
  if old.state == 'queued' then
    withdraw(old)
    stop(old, 'cancelled', {}, {code = 'replaced'})
  end
  if in_batch then
    redis.call('HINCRBY', K.batch(old.batch), 'n:' .. old.state, -1)
    if redis.call('HINCRBY', K.batch(old.batch), 'open', -1) == 0 then end_if_done(old.batch) end
  end
  emit(old, 'retried', {job = job.id, by = job.principal})
end
return answer(job.id)
