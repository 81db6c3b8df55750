-- After a limit has changed, have each gate that holds a line looked at again. Call it with the cursor that it gave.
-- Out: the next cursor, or '0'.
--- in: cursor
--- use: base

if not A.cursor and redis.call('DEL', K.changed_limits) == 0 then return '0' end
local cursor, entries = unpack(redis.call('HSCAN', K.parking, A.cursor or 0, 'COUNT', 500))
for i = 2, #entries, 2 do revisit(entries[i], now) end
return cursor
