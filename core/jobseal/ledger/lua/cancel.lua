-- Cancel a job that has not started, or ask the one that has to stop.
-- Out: {'ok', view} or a refusal. Events: cancelled, cancel_requested, or needs_review if no poller could pass it on.
--- in: id tenant actor
--- use: ready step stop

local job = load(A.id)
if not job or (A.tenant and job.tenant ~= A.tenant) then return {'job_not_found', A.id} end
if job.state == 'needs_review' and not job.cancel then return {'under_review'} end

if WAITING[job.state] then
  withdraw(job)
  stop(job, 'cancelled', {cancel = '1', due = false}, {code = 'cancelled', by = A.actor})
elseif job.state == 'generating' and not job.token and stranded(job) == 'no_compatible_worker' then
  redis.call('ZREM', steps_of(job), job.id)
  local why = {code = 'cancel_failed', cause = 'no_poller', effects = job.intent and 'possible', by = A.actor}
  stop(job, 'needs_review', {cancel = '1'}, why)
elseif not FINAL[job.state] and not job.cancel then
  put(job, {cancel = '1'})
  emit(job, 'cancel_requested', {by = A.actor})
  if job.worker then
    redis.call('PUBLISH', K.worker_channel(job.worker), job.id)
  else
    step_after(job, 0)
  end
else
  touch()
end
return {'ok', view(job)}
