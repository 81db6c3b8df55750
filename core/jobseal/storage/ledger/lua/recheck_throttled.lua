-- Have the scheduler check each limiter that throttles a wait queue. Without a cursor, it does so only if a limit has
-- changed. Call it again with the cursor that it returns.
-- Out: the next cursor, or '0'.
--- in: cursor

local base = require('base')

if not A.cursor and redis.call('DEL', K.changed_limits) == 0 then return '0' end
local cursor, entries = unpack(redis.call('HSCAN', K.throttled_by, A.cursor or 0, 'COUNT', 250))
for i = 2, #entries, 2 do
  if string.sub(entries[i], 1, 1) == '$' then redis.call('ZADD', K.throttled_costs(entries[i]), 'NX', 0, entries[i - 1]) end
  base.recheck(entries[i], now)
end
return cursor
