-- Turns a request into a job. A request is {record, call, parameters, decision, delay, approval_ttl, files, void,
-- prepared, merge, joiner}.

local batches = require('batches')
local buffered = require('buffered')
local deadlines = require('deadlines')
local dependencies = require('dependencies')
local duplicates = require('duplicates')
local fairness = require('fairness')
local files = require('files')
local merging = require('merging')
local lanes = require('lanes')
local ledger_format = require('ledger_format')
local records = require('records')
local rewinds = require('rewinds')
local sequences = require('sequences')
local states = require('states')
local wakeups = require('wakeups')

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

local function size_of(request)
  return #request.call + 2000
end

-- Returns the tenant's cap if `count` more jobs would exceed it. `max_backlog` applies if it has no cap of its own.
local function exceeded_cap(tenant, count, max_backlog)
  local backlog, cap = unpack(redis.call('HMGET', K.tenant(tenant), 'backlog', 'max_backlog'))
  cap = tonumber(cap) or max_backlog
  return cap and number(backlog) + count > cap and cap
end

-- Returns the refusal, or nil if the request may be admitted.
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
  local cap = not (record.parent or replacing) and exceeded_cap(record.tenant, 1, max_backlog)
  if cap then return {'backlog_full', cap} end
  if has_room(size_of(request), record.parent) then return nil end
  -- A parent that is not repeatable cannot be suspended until there is room, so its child is admitted anyway.
  if not record.parent or redis.call('HGET', K.job(record.parent), 'repeatable') == '1' then return {'redis_full'} end
end

-- Stores all of a new job but its record, which its first change of state writes from `request.record`.
local function new_job(request)
  local fields, job = request.record, {}
  fields.created, fields.first = now, request.decision
  for name, value in pairs(fields) do job[name] = value end
  fields.id = nil
  if job.workflow or job.sequences or job.retention or records.is_packed(job) then ledger_format.raise() end
  redis.call('SET', K.call(job.id), request.call)
  for _, index in ipairs(records.indexes_of(job)) do buffered.zadd(index, job.seq, job.id) end
  return job
end

local function count_in(job, parameters, count)
  redis.call('HINCRBY', K.tenant(job.tenant), 'backlog', count)
  lanes.enter(job, parameters, count)
end

local function admit(request)
  local fields = request.record
  fields.seq, fields.origin = redis.call('HINCRBY', K.meta, 'jobs', 1), rewinds.inherited_origin(fields, request.prepared)
  local twin, overtaken = request.merge and merging.twin_of(request), request.merge and merging.debounce(request)
  if twin then fields.sequences = nil end
  if fields.sequences then sequences.enter(fields, fields.retry_of and merging.earlier_place(request)) end
  fields.due = request.delay and now + request.delay
  fields.valid_until = fields.approval and now + request.approval_ttl

  local job = new_job(request)
  if job.key then redis.call('SET', K.idempotency(job.tenant, job.key), job.id) end
  count_in(job, request.parameters, 1)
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

-- Does what `admit` would do for each request, but writes each key that they share once. They must be rows of one batch
-- that are ready at once and stand in the same queue: see `services/batches/pieces.py`. Returns false, having admitted
-- none, unless there is room for all.
local function admit_alike(requests, max_backlog)
  local first, count, size = requests[1], #requests, 0
  for _, request in ipairs(requests) do size = size + size_of(request) end
  if exceeded_cap(first.record.tenant, count, max_backlog) or not has_room(size) then return false end
  local seq, origin, jobs = redis.call('HINCRBY', K.meta, 'jobs', count) - count, rewinds.inherited_origin(first.record), {}
  buffered.during(function()
    for index, request in ipairs(requests) do
      request.record.seq, request.record.origin = seq + index, origin
      jobs[index] = new_job(request)
      states.move(jobs[index], 'queued', request.record)
    end
  end)
  count_in(jobs[1], first.parameters, count)
  fairness.add_alike(jobs)
  wakeups.wake(records.lane_of(jobs[1]), jobs[1].kind, count)
  return true
end

return {refusal_of = refusal_of, admit = admit, admit_alike = admit_alike}
