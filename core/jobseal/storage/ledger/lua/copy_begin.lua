-- Read the next finished jobs for the database, whose last copy is number `known`. The caller holds its lock.
-- Out: {'behind', the last copy that Redis knows of} if the database is ahead, or
--      {'lost', the last copy that the database had} if it has gone back in time (see `copy_again.lua`), or
--      {'ok', this copy's version, copies with their digests, 1 if more}.
--- in: known:number limit:number

local copies = require('copies')
local records = require('records')

local version, confirmed, recopying = unpack(redis.call('HMGET', K.meta, 'copies', 'copied', 'recopying'))
version = number(version)
if A.known > version then
  redis.call('HSETNX', K.meta, 'unchecked_until', 0)
  return {'behind', version}
end
if redis.call('HDEL', K.meta, 'unchecked_until', 'forgot_starts') > 0 then redis.call('HSET', K.meta, 'sweep', 0) end
redis.call('HSETNX', K.meta, 'copies', 0)

if A.known < number(confirmed) then return {'lost', number(confirmed)} end
if recopying then
  local flat = redis.call('ZPOPMIN', K.copied, A.limit)
  for i = 1, #flat, 2 do
    redis.call('HDEL', K.job(flat[i]), 'copied')
    redis.call('ZADD', K.finished, flat[i + 1], flat[i])
  end
  if #flat == 0 then redis.call('HDEL', K.meta, 'recopying') end
  return {'ok', version, {}, 1}
end

local ids, found, bytes = redis.call('ZRANGE', K.finished, 0, A.limit - 1), {}, 0
for _, id in ipairs(ids) do
  local job = records.load(id)
  if job and records.FINAL[job.state] then
    local copy, size = copies.read(job)
    copy[4] = copies.digest_of(job)
    found[#found + 1], bytes = copy, bytes + size
  else
    redis.call('ZREM', K.finished, id)
  end
  if bytes > 2097152 then break end
end
if #ids == 0 then redis.call('HSET', K.meta, 'copied_at', now) end
if #found > 0 then version = redis.call('HINCRBY', K.meta, 'copies', 1) end
return {'ok', version, found, redis.call('ZCARD', K.finished) > #found and 1 or 0}
