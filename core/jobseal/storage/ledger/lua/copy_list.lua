-- Out: the ids of the next finished jobs for the database. There are none until `copy_begin.lua` has queued again all
-- that a restored database may have lost.
--- in: limit:number
--- flags: no-writes

if redis.call('HEXISTS', K.meta, 'recopying') == 1 then return {} end
return redis.call('ZRANGE', K.finished, 0, A.limit - 1)
