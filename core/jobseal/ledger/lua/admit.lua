-- Admit a sealed order as a job.
-- Out: {'admitted'}, {'existing', id} or a refusal. Events: its first state, with the preflight's decision.
-- Without allow-oom, Redis itself refuses this script at its memory limit.
--- in: id call fingerprint seal tenant principal tool version kind effect repeatable queue contract parameters
--- in: timeout retries submit_token delay:number priority key request expires:number retry_of confirm unset
--- in: provider files missing_file mode rule alias purpose approval approval_ttl:number hold start_by void decision dry_run
--- use: advance files
--- flags: none

local function existing(id)
  touch()
  return {'existing', id}
end

-- Stop at nine tenths of the limit, to leave room for the results of what was admitted.
-- INFO is slow, so one look grants an allowance, and the next is due when that is spent.
local function has_room(size)
  if redis.call('HINCRBY', K.meta, 'allowance', 0 - size) >= 0 then return true end
  local info = redis.pcall('INFO', 'memory')
  local function field(name)
    return type(info) == 'string' and number(string.match(info, '\n' .. name .. ':(%d+)')) or 0
  end
  local used = field('used_memory') - field('mem_not_counted_for_evict')
  local free = field('maxmemory') > 0 and field('maxmemory') * 0.9 - used - size or math.huge
  redis.call('HSET', K.meta, 'allowance', math.max(0, math.floor(math.min(free / 4, 262144))))
  redis.call('HSETNX', K.meta, 'format', FORMAT)
  return free >= 0
end

if redis.call('EXISTS', K.job(A.id)) == 1 then return existing(A.id) end
if A.key then
  local id = redis.call('GET', K.idempotency(A.tenant, A.key))
  local first = id and load(id)
  if first then
    if first.request ~= A.request then return {'idempotency_mismatch', id} end
    -- This snapshot has no record of its own, so only the first job can stand guard until it expires.
    if A.expires and A.expires > number(first.keep) then put(first, {keep = A.expires}) end
    return existing(id)
  end
end
if A.expires and A.expires < now then return {'snapshot_expired'} end
if A.missing_file then return {'missing_file', A.missing_file} end

local old = A.retry_of and load(A.retry_of)
if A.retry_of then
  if not old then return {'job_not_found', A.retry_of} end
  if old.retried_as then return existing(old.retried_as) end
  local replaceable = old.state == 'queued' and stranded(old)
  if old.state ~= 'failed' and old.state ~= 'cancelled' and not replaceable then return {'not_retryable', old.state} end
  if old.effects and not A.confirm then return {'had_effects'} end
end
for sha256 in string.gmatch(A.files or '', '%x+') do
  if redis.call('EXISTS', K.condemned(A.tenant .. '/' .. sha256)) == 1 then return {'being_collected'} end
end
if not has_room(#A.call + 2000) then return {'redis_full'} end

if old then
  put(old, {retried_as = A.id})
  if old.state == 'queued' then
    withdraw(old)
    stop(old, 'cancelled', {}, {code = 'replaced'})
  end
  emit(old, 'retried', {job = A.id, by = A.principal})
end

local fields = {
  seq = redis.call('HINCRBY', K.meta, 'jobs', 1), created = now, fingerprint = A.fingerprint, seal = A.seal, tenant = A.tenant,
  principal = A.principal, tool = A.tool, version = A.version, kind = A.kind, effect = A.effect,
  repeatable = A.repeatable, queue = A.queue, contract = A.contract, timeout = A.timeout, retries = A.retries,
  submit_token = A.submit_token, priority = A.priority, key = A.key, request = A.request, retry_of = A.retry_of,
  unset = A.unset, provider = A.provider, mode = A.mode, rule = A.rule, alias = A.alias, purpose = A.purpose,
  approval = A.approval, hold = A.hold, start_by = A.start_by, valid_until = A.approval and now + A.approval_ttl,
  due = A.delay > 0 and now + A.delay,
  keep = A.expires,  -- a record outlives its snapshot, or admitting that again would run it again
}
local job = {id = A.id}
for name, value in pairs(fields) do job[name] = value or nil end
redis.call('HSET', K.data(job.id), 'call', A.call)
for _, index in ipairs(indexes_of(job)) do redis.call('ZADD', index, job.seq, job.id) end
if A.key then redis.call('SET', K.idempotency(A.tenant, A.key), job.id) end
if redis.call('HINCRBY', K.lane_jobs, lane_of(fields), 1) == 1 then
  redis.call('HSET', K.lanes, lane_of(fields), A.parameters or '')
  if A.provider then redis.call('HSET', K.lane_provider, lane_of(fields), A.provider) end
end
local data = {preflight = A.decision, by = A.principal}
watch_the_time(job)
if A.void then succeed(job, fields, 'null', nil, data) else advance(job, fields, data) end
for sha256 in string.gmatch(A.files or '', '%x+') do hold_file(job, sha256) end
return {'admitted', job.id}
