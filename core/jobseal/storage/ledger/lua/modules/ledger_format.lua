-- A ledger that an earlier release began keeps that release's format, so that both can use it, until it first holds
-- something that the earlier one would mishandle. That release then refuses to start on it, or to admit a job.

local NOTICED_WITHIN = 6000  -- milliseconds; a running process reads the format again every 5 s

local function raise()
  local format = tonumber(redis.call('HGET', K.meta, 'format'))
  if (format or 0) < FORMAT then redis.call('HSET', K.meta, 'format', FORMAT, 'format_raised', format and now or 0) end
end

-- Returns whether every process of an earlier release has noticed by now.
local function shut_out_earlier_releases()
  raise()
  return now >= number(redis.call('HGET', K.meta, 'format_raised')) + NOTICED_WITHIN
end

return {raise = raise, shut_out_earlier_releases = shut_out_earlier_releases}
