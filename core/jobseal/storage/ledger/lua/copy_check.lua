-- `jobs` lists `ID DIGEST`. Out: the ids of those that have changed since they were read, or no longer need a copy.
--- in: jobs
--- flags: no-writes

local copies = require('copies')
local records = require('records')

local outdated = {}
for id, digest in copies.listed(A.jobs) do
  local job = redis.call('ZSCORE', K.finished, id) and records.load(id)
  if not job or copies.digest_of(job) ~= digest then outdated[#outdated + 1] = id end
end
return outdated
