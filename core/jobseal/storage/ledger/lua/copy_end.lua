-- Note that the database has committed the copy `version`. `jobs` lists `ID DIGEST`. A job that has changed since it was
-- read stays in the queue. With `drained`, no other job was waiting then. Those in `refused` go to its end.
--- in: version:number jobs refused drained

local copies = require('copies')
local records = require('records')

for id, digest in copies.listed(A.jobs) do
  local job = records.load(id)
  if job and copies.version_of(job) < A.version and copies.digest_of(job) == digest then
    copies.note_copied(job, A.version, digest)
  end
end
for id in items(A.refused) do redis.call('ZADD', K.finished, 'XX', now + DAY * 1000, id) end
if A.version > number(redis.call('HGET', K.meta, 'copied')) then redis.call('HSET', K.meta, 'copied', A.version) end
if A.drained then redis.call('HSET', K.meta, 'copied_at', now) end
