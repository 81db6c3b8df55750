-- Read a job's events after a given number of them, with its state and progress at that same instant.
-- Out: {'ok', {number of the first, events, how many there are in all, state, progress}} or a refusal.
--- in: id tenant after:number limit:number
--- use: record
--- flags: no-writes

local job = load(A.id)
if not job or (A.tenant and job.tenant ~= A.tenant) then return {'job_not_found', A.id} end
local first, events = events_of(job, A.after, A.limit)
local progress = redis.call('HGET', K.data(job.id), 'progress')
return {'ok', {
  first,
  events,
  number(job.dropped) + 1 + redis.call('LLEN', K.events(job.id)),
  job.state,
  progress and as_event(job, 'progress', progress),
}}
