-- End attempts, or generations' phase calls. `finished` is a JSON list, and each entry has a job's `id`, the `token` of
-- its lease, and the fields of its `Outcome`. With `next_token`, claim the next job in the same call, or a slice of up to
-- `most` jobs of the tools in the list `short`.
-- Out: {for each entry 1 if this call settled it or 0, claims}. Events: whatever `settle` leads to, and running.
--- in: finished worker next_token most:number short

local buffered = require('buffered')
local claiming = require('claiming')
local lost = require('lost')
local outbox = require('outbox')
local pack_endings = require('pack_endings')
local phases = require('phases')
local ready = require('ready')
local records = require('records')
local rewinds = require('rewinds')
local settlement = require('settlement')
local slices = require('slices')
local states = require('states')

-- The provider is billing whether or not our lease held, so what a submit brings is never thrown away.
local function adopt_late_reference(job, why)
  if job.intent ~= why.token or job.unverified or (job.state ~= 'generating' and job.state ~= 'needs_review') then
    return false
  end
  redis.call('ZREM', phases.queue_of(job), job.id)
  if job.state == 'needs_review' then
    redis.call('HDEL', K.data(job.id), 'error')
    -- This counts as a new attempt, so that a decision about this review cannot settle a later one.
    states.move(job, 'generating', {code = false, cause = false, crashes = false, attempt = number(job.attempt) + 1})
  end
  settlement.settle(job, why)
  return true
end

-- The ledger went back to before this attempt's claim. Its result still says what happened.
local function adopt_forgotten_result(job, why)
  if why.kind ~= 'succeeded' or job.repeatable == '1' then return false end
  if job.state == 'queued' and rewinds.may_have_run(job) then
    ready.withdraw(job)
    rewinds.review_after_rewind(job, {})
  end
  return job.state == 'needs_review' and job.code == 'ledger_rewound'
end

local function finish(job, why)
  if job.rows then return pack_endings.finish(job, why.token, why) end
  if job.token == why.token or adopt_forgotten_result(job, why) then
    settlement.settle(job, why)
    if why.annotations and job.state == 'succeeded' then redis.call('HSET', K.data(job.id), 'annotations', why.annotations) end
    return true
  end
  if (why.kind == 'submitted' or why.kind == 'ready') and adopt_late_reference(job, why) then return true end
  if why.kind == 'submitted' and job.late ~= why.token and redis.call('HGET', K.data(job.id), 'ref') ~= why.value then
    records.put(job, {late = why.token})
    records.emit(job, 'late_reference', '{"ref":' .. why.value .. '}')
    lost.warn(job, 'late_reference', 'A submit that was given up has reached the provider. The `late_reference` event names it.')
  else
    lost.note_late_outcome(job, why.token, why)
  end
  return false
end

local finished, settled = cjson.decode(A.finished), {}

local function finish_all()
  for index, why in ipairs(finished) do
    local job = records.load(why.id)
    settled[index] = job and finish(job, why) and 1 or 0
    if not job and A.worker then redis.call('HDEL', K.leases(A.worker), why.id) end
  end
end

if finished[2] then buffered.during(finish_all) else finish_all() end
outbox.run_added_cascades()
if A.short then return {settled, slices.claim(A.worker, A.next_token, A.most, A.short)} end
if A.next_token then return {settled, claiming.claim(A.worker, A.next_token, K.serves_singly(A.worker), 1)} end
-- The slot goes back to Celery, so it needs a wake-up if more jobs are ready.
if A.worker then ready.wake_lanes(ready.lanes_for(A.worker), 1) end
return {settled, {}}
