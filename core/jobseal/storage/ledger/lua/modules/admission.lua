-- Turns a request into a job. A request is {record, call, parameters, decision, delay, approval_ttl, files, void,
-- prepared, merge, joiner}.

local batches = require('batches')
local deadlines = require('deadlines')
local dependencies = require('dependencies')
local duplicates = require('duplicates')
local files = require('files')
local merging = require('merging')
local lanes = require('lanes')
local ledger_format = require('ledger_format')
local records = require('records')
local rewinds = require('rewinds')
local sequences = require('sequences')
local states = require('states')

-- New work stops at nine tenths of Redis's memory limit, which leaves room for the results and the children of jobs
-- that were admitted. INFO is slow, so each call of it grants an allowance of bytes, and the next call is made when
-- that is spent.
local function has_room(size, for_child)
  if redis.call('HINCRBY', K.meta, 'allowance', 0 - size) >= 0 then return true end
  local info = redis.pcall('INFO', 'memory')
  local function field(name)
    return type(info) == 'string' and number(string.match(info, '\n' .. name .. ':(%d+)')) or 0
  end
  local used = field('used_memory') - field('mem_not_counted_for_evict')
  local free = field('maxmemory') > 0 and field('maxmemory') * 0.9 - used - size or math.huge
  redis.call('HSET', K.meta, 'allowance', math.max(0, math.floor(math.min(free / 4, 262144))))
  redis.call('HSETNX', K.meta, 'format', FORMAT)
  return free + (for_child and field('maxmemory') * 0.1 or 0) >= 0
end

-- Returns the refusal, or nil if the request may be admitted. `max_backlog` applies to a tenant that has no cap of its
-- own.
local function refusal_of(request, max_backlog, replacing)
  local record = request.record
  for target in items(record.after) do
    if redis.call('HGET', batches.target_key(target), 'tenant') ~= record.tenant then return {'no_upstream', target} end
  end
  if request.files and files.any_being_deleted(record.tenant, request.files) then return {'being_collected'} end
  if record.sequences then
    local refusal, merges = merging.refusal_of(request)
    if refusal then return refusal end
    replacing = replacing or merges or request.joiner
  end
  -- Children are exempt from the cap. Their parents are part of the backlog, and could never leave it without them.
  local backlog, cap = unpack(redis.call('HMGET', K.tenant(record.tenant), 'backlog', 'max_backlog'))
  cap = tonumber(cap) or max_backlog
  if cap and not record.parent and not replacing and number(backlog) >= cap then return {'backlog_full', cap} end
  if has_room(#request.call + 2000, record.parent) then return nil end
  -- A parent that is not repeatable cannot be suspended until there is room, so its child is admitted anyway.
  if not record.parent or redis.call('HGET', K.job(record.parent), 'repeatable') == '1' then return {'redis_full'} end
end

local function admit(request)
  local fields, job = request.record, {}
  fields.seq, fields.created = redis.call('HINCRBY', K.meta, 'jobs', 1), now
  fields.first, fields.origin = request.decision, rewinds.inherited_origin(fields, request.prepared)
  local twin, overtaken = request.merge and merging.twin_of(request), request.merge and merging.debounce(request)
  if twin then fields.sequences = nil end
  if fields.sequences then sequences.enter(fields, fields.retry_of and merging.earlier_place(request)) end
  fields.due = request.delay and now + request.delay
  fields.valid_until = fields.approval and now + request.approval_ttl
  for name, value in pairs(fields) do job[name] = value end
  fields.id = nil
  if job.workflow or job.sequences or job.retention or records.is_packed(job) then ledger_format.raise() end

  redis.call('SET', K.call(job.id), request.call)
  for _, index in ipairs(records.indexes_of(job)) do redis.call('ZADD', index, job.seq, job.id) end
  if job.key then redis.call('SET', K.idempotency(job.tenant, job.key), job.id) end
  redis.call('HINCRBY', K.tenant(job.tenant), 'backlog', 1)
  lanes.enter(job, request.parameters)
  for sha256 in items(request.files) do files.hold(job, sha256) end
  if job.approval or job.hold then duplicates.exclude_with_ancestors(job.parent) end

  local hopeless
  for target in items(job.after) do
    redis.call('HINCRBY', batches.target_key(target), 'pins', 1)  -- it is kept until this job has ended
    hopeless = hopeless or dependencies.upstream_failure(job, target, dependencies.outcome_of(target))
  end
  if request.void then
    states.succeed(job, fields, 'null')
  elseif twin then
    merging.join(job, fields, twin)
  elseif hopeless then
    states.move(job, 'blocked', fields)
    states.stop(job, 'cancelled', {due = false}, hopeless)
  else
    local targets = batches.targets_of(job)
    job.waits = targets and dependencies.await(job, targets)
    fields.waits = job.waits
    deadlines.watch(job)
    dependencies.advance(job, fields)
  end
  if overtaken then merging.overtake(overtaken, job) end
  return job
end

return {refusal_of = refusal_of, admit = admit}
