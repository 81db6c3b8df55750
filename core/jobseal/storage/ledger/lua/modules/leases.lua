-- Leases. A token is `SLOT.TURN`: the slot's random id, and a number that grows with each of its claims.

local base = require('base')
local buffered = require('buffered')
local records = require('records')

local function parse(token)
  local slot, turn = string.match(token, '^(.+)%.(%d+)$')
  return slot, tonumber(turn)
end

local function grant(job, worker, token, fields)
  fields.worker, fields.token = worker, token
  buffered.hset(K.leases(worker), job.id, token)
  return fields
end

-- Ends a job's lease, and returns the fields to write. `worker` stays, to say where the job last ran.
local function release(job)
  if job.token and job.worker then buffered.hdel(K.leases(job.worker), job.id) end
  return {token = false, sliced = false}
end

local function as_claim(job)
  job.now = now
  local record, call = cjson.encode(job), redis.call('GET', K.call(job.id))
  if job.kind == 'tool' and not job.noted then return {record, call} end
  return {record, call, unpack(redis.call('HMGET', K.data(job.id), 'checkpoint', 'ref', 'output', 'pin'))}
end

-- Returns nil if this is a new claim that may go ahead, and otherwise the answer to it. A repeated call gets what the
-- first one got. A copy that was delayed on a dead connection, and arrives after the slot has moved on, gets nothing,
-- since nobody would be there to run the job. A slice's claim stands for `turns` tokens.
local function answer_without_claiming(worker, token, turns)
  local alive_until = tonumber(redis.call('ZSCORE', K.workers, worker))
  if not alive_until then return {} end
  local slot, turn = parse(token)
  if turn > number(redis.call('HGET', K.turns(worker), slot)) then
    redis.call('HSET', K.turns(worker), slot, turn)
    return alive_until < now and {} or nil
  end
  local claims, held = {}, base.read_hash(K.leases(worker))
  for each = turn, turn + (turns or 1) - 1 do
    local wanted = string.format('%s.%d', slot, each)
    for id, holder in pairs(held) do
      local job = holder == wanted and records.load(id)
      if job then claims[#claims + 1] = as_claim(job) end
    end
  end
  base.touch()
  return claims
end

return {
  parse = parse,
  grant = grant,
  release = release,
  as_claim = as_claim,
  answer_without_claiming = answer_without_claiming,
}
