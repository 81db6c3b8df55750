-- Begin a copy to the database, whose last copy is number `known`. The caller holds its lock. With `drained`, no job
-- was waiting, and the copy needs no version.
-- Out: {'behind', the last copy that Redis knows of} if the database is ahead, or
--      {'lost', the last copy that the database had} if it has gone back in time (see `copy_again.lua`), or
--      {'requeuing', 0} while what it may have lost is put back in the queue, `limit` jobs at a time, or
--      {'ok', this copy's version}.
--- in: known:number limit:number drained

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
  return {'requeuing', 0}
end

if not A.drained then return {'ok', redis.call('HINCRBY', K.meta, 'copies', 1)} end
redis.call('HSET', K.meta, 'copied_at', now)
return {'ok', version}
