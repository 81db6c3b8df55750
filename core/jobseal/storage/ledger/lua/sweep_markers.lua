-- A backup of Redis brings back the markers of jobs that have expired since. So once a restarted Redis has been compared
-- with the database, this goes through all markers, a piece in each call, and then through their idempotency keys.
-- `expired` are those ids of the last piece that the database lacks, and `done` is the place where that piece ended.
-- Out: {the place where the next piece ends, its ids}, or nothing if the sweep is over.
--- in: expired done:number

local markers = require('markers')
local records = require('records')

local PIECE = 1000  -- markers or keys

local place, lost_after, lost_through = unpack(redis.call('HMGET', K.meta, 'sweep', 'lost_after', 'lost_through'))
if not place then return {} end

local function may_have_expired(id, marker)
  local lost = marker.version > number(lost_after) and marker.version <= number(lost_through)
  return not lost and redis.call('EXISTS', K.job(id)) == 0
end

for id in items(A.expired) do
  local marker = markers.of(id)
  if marker and may_have_expired(id, marker) then
    markers.clear({id = id})
    if redis.call('HINCRBY', K.moved_counts, marker.state, -1) <= 0 then redis.call('HDEL', K.moved_counts, marker.state) end
  end
end

place = math.max(number(place), A.done or 0)
if place >= 2 * markers.HASHES then
  redis.call('HDEL', K.meta, 'sweep')
  -- A marker does not name its tenant, so the tenants' counts are put right only once no job is left.
  for state in pairs(records.FINAL) do
    if redis.call('HEXISTS', K.moved_counts, state) == 1 then return {} end
  end
  redis.call('DEL', K.moved_counts)
  return {}
end
redis.call('HSET', K.meta, 'sweep', place)

local ids, seen = {}, 0
repeat
  if place < markers.HASHES then
    for id, marker in pairs(markers.in_hash(place)) do
      seen = seen + 1
      if may_have_expired(id, marker) then ids[#ids + 1] = id end
    end
  else
    seen = seen + markers.release_unheld_keys(place - markers.HASHES)
  end
  place = place + 1
until seen >= PIECE or place % markers.HASHES == 0
return {place, ids}
