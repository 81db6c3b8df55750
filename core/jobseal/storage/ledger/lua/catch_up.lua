-- Tell a ledger that has gone back in time of jobs that the database has. `jobs` is a JSON list of {record, version}.
-- `retried` is a JSON object of the states of the rows that they retry, by id.
-- `seq` is the database's highest number. With `through`, these are the last, and that is its last copy.
-- Out: the ids of those that Redis has too, for `adopt.lua`.
--- in: jobs retried seq:number through:number
-- luacheck: read globals CATCH_UP_SECONDS

local copies = require('copies')
local markers = require('markers')
local money = require('money')
local records = require('records')

local retried = cjson.decode(A.retried or '{}')

-- A batch counts each row by its last job. The earlier one may still have to be adopted, which evens the count out.
local function count_retry_of_row(record)
  local batch = K.batch(record.batch)
  local state, retried_as = unpack(redis.call('HMGET', K.job(record.retry_of), 'state', 'retried_as'))
  local ran_again = state == 'succeeded' or retried_as and retried_as ~= record.id
  if ran_again or redis.call('EXISTS', batch) == 0 then return end
  redis.call('HINCRBY', batch, 'n:' .. retried[record.retry_of], -1)
  redis.call('HINCRBY', batch, 'n:' .. record.state, 1)
  money.add(batch, 'spent', money.plus(money.of(record, 'cost'), money.of(record, 'children_cost')))
end

local present = {}
for _, copy in ipairs(cjson.decode(A.jobs)) do
  local record = copy.record
  local job, marker = records.load(record.id), markers.of(record.id)
  if job then
    if copies.version_of(job) < copy.version then present[#present + 1] = job.id end
  elseif not marker or marker.version < copy.version then
    markers.set(record, copy.version)
    if not marker then markers.count(record, 1) end
    if not marker and record.batch and retried[record.retry_of] then count_retry_of_row(record) end
    if record.batch_name and redis.call('EXISTS', K.batch(record.batch)) == 0 then
      redis.call('SADD', K.used_batch_names(record.tenant), record.batch_name)
    end
  end
end

local seq, version, unchecked_until = unpack(redis.call('HMGET', K.meta, 'jobs', 'copies', 'unchecked_until'))
redis.call('HSET', K.meta, 'restored', 1)
if A.seq > number(seq) then redis.call('HSET', K.meta, 'jobs', A.seq) end
if number(unchecked_until) > now then redis.call('HSET', K.meta, 'unchecked_until', now + CATCH_UP_SECONDS * 1000) end
if A.through and A.through > number(version) then redis.call('HSET', K.meta, 'copies', A.through, 'copied', A.through) end
return present
