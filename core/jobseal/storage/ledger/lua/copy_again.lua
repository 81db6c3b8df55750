-- Accept a database that has gone back to the copy `known`. Whatever Redis still has is then copied again, and nothing
-- is dropped until `copy_begin.lua` has queued all of it.
--- in: known:number

-- The markers of the lost copies are all that still stops a repeat, so `sweep_markers.lua` leaves them alone.
local copies, lost_after = unpack(redis.call('HMGET', K.meta, 'copies', 'lost_after'))
redis.call('HSET', K.meta, 'lost_after', math.min(A.known, tonumber(lost_after) or A.known), 'lost_through', number(copies))
redis.call('HSET', K.meta, 'copied', A.known, 'recopying', 1)
redis.call('HDEL', K.meta, 'journal_copied')
