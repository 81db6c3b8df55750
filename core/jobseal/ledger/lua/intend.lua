-- Record that a provider's submit is about to be sent. From here on it is never sent again by itself.
-- Out: 'go', 'cancelled' or 'stale'. Events: submitting.
--- in: id token
--- use: job

local job = load(A.id)
if not job or job.token ~= A.token or job.phase ~= 'submitting' then return 'stale' end
if job.intent == A.token then
  touch()
  return 'go'
end
if job.intent then return 'stale' end
if job.cancel then return 'cancelled' end
put(job, {intent = A.token})
emit(job, 'submitting')
return 'go'
