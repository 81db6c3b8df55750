-- Renew a worker's lease, and wake it if there is work that lost wake-ups would leave waiting.
-- `offer` is JSON: {lanes, slots, kind, providers, limits, tools, shared}. `gone` is a JSON list of slots that have exited.
-- `secrets` names those that it holds. Without the one in use it keeps its leases, but is given no more work.
-- Out: {leases as {id, token, cancel}, every lane in the ledger with its parameters, 1 if it holds the secret in use}.
--- in: worker offer about lease:number gone secrets

local base = require('base')
local closed_lanes = require('closed_lanes')
local fleet = require('fleet')
local lane_upkeep = require('lane_upkeep')
local lost = require('lost')
local ready = require('ready')
local wakeups = require('wakeups')

local offer, gone = cjson.decode(A.offer), cjson.decode(A.gone)
if gone[1] or redis.call('HEXISTS', K.worker(A.worker), 'offer') == 0 then lost.hear_from(A.worker, gone) end
local known = A.secrets and redis.call('HGET', K.meta, 'secrets')
local trusted = not known or fleet.holds_secret(A.secrets, known)
if not trusted then
  fleet.unserve(A.worker)
  redis.call('HSET', K.worker(A.worker), 'lease', A.lease)
elseif redis.call('HGET', K.worker(A.worker), 'offer') ~= A.offer then
  fleet.unserve(A.worker)
  fleet.serve(A.worker, offer)
  for name, limits in pairs(offer.providers) do
    redis.call('SADD', K.providers, name)
    redis.call('HSET', K.provider(name), 'max_in_flight', limits.max_in_flight, 'interval', limits.interval)
  end
  for name, declared in pairs(offer.limits) do
    if redis.call('HGET', K.limits, name) ~= declared then
      redis.call('HSET', K.limits, name, declared)
      redis.call('SADD', K.changed_limits, name)
    end
  end
  local terms, terms_changed = base.read_hash(K.terms), false
  for tool, limits in pairs(offer.tools) do
    local field = 'tool:' .. tool
    if (terms[field] or '') ~= limits then
      terms_changed = true
      if limits == '' then redis.call('HDEL', K.terms, field) else redis.call('HSET', K.terms, field, limits) end
    end
  end
  if terms_changed then closed_lanes.reopen_all() end
  redis.call('HSET', K.worker(A.worker), 'offer', A.offer, 'slots', offer.slots, 'lease', A.lease, 'about', A.about)
  if A.secrets then redis.call('HSET', K.worker(A.worker), 'secrets', A.secrets) end
end
redis.call('ZADD', K.workers, now + A.lease, A.worker)
for _, slot in ipairs(gone) do redis.call('HDEL', K.turns(A.worker), slot) end

lane_upkeep.repair(K.serves_singly(A.worker))
lane_upkeep.repair(K.serves_shared(A.worker))
ready.wake_lanes(ready.lanes_for(A.worker), offer.slots)
if offer.kind == 'generation' then
  for _, lane in ipairs(offer.lanes) do
    for _, calls_key in ipairs({K.fetches, K.phase_calls, K.suspects}) do
      if (base.first_score(calls_key(lane)) or math.huge) <= now + 2000 then wakeups.wake(lane, offer.kind, 1) end
    end
  end
end

return {fleet.leases_of(A.worker), redis.call('HGETALL', K.lanes), trusted and 1 or 0}
