-- Read finished jobs for the database, until they come to a megabyte.
-- Out: {how many of the ids were looked at, copies with their digests}.
--- in: ids

local copies = require('copies')
local records = require('records')

local looked_at, found, bytes = 0, {}, 0
for id in items(A.ids) do
  local job = records.load(id)
  if job and records.FINAL[job.state] then
    local copy, size = copies.read(job)
    copy[4] = copies.digest_of(job)
    found[#found + 1], bytes = copy, bytes + size
  else
    redis.call('ZREM', K.finished, id)
  end
  looked_at = looked_at + 1
  if bytes > 1048576 then break end
end
return {looked_at, found}
