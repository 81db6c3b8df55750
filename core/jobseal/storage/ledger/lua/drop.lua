-- Drop the jobs that the database has, and that ended more than `after` milliseconds ago.
-- Out: {how many were looked at, how many were dropped}.
--- in: after:number limit:number

local dropping = require('dropping')
local ledger_format = require('ledger_format')
local records = require('records')

if redis.call('HEXISTS', K.meta, 'recopying') == 1 then return {0, 0} end
local ids, dropped = redis.call('ZRANGE', K.copied, '-inf', now - A.after, 'BYSCORE', 'LIMIT', 0, A.limit), 0
-- Release 0.1 reads no marker, so it would take a repeat of a dropped job for a new one.
if ids[1] and not ledger_format.shut_out_earlier_releases() then return {0, 0} end
for _, id in ipairs(ids) do
  local job = records.load(id)
  if not job then
    redis.call('ZREM', K.copied, id)
  elseif dropping.drop(job, A.after) then
    dropped = dropped + 1
  end
end
return {#ids, dropped}
