-- What Redis keeps of a job that has moved to the database: a marker, and its idempotency key.
--
-- A marker is `VERSION STATE DIGEST`: the copy that has the job, the first letter of its state, which is a capital if it
-- was erased, and the beginning of the digest of its keyed call. The digest is left out if more than that decides what a
-- repeat of the key does. A job keeps its marker while it is recalled. All this is spread over many small hashes, which
-- Redis packs tightly.

local base = require('base')

local DIGEST_CHARS = 16
local HASHES = 4096  -- each is named by three hex digits
local STATE_OF = {s = 'succeeded', f = 'failed', c = 'cancelled'}

local function hash_for(field)
  return K.moved(string.sub(redis.sha1hex(field), 1, 3))
end

local function parse(text)
  local version, letter, digest = string.match(text or '', '^(%d+) (%a) (%x*)$')
  return version and {
    version = tonumber(version),
    state = STATE_OF[string.lower(letter)],
    erased = not STATE_OF[letter],
    digest = digest ~= '' and digest or nil,
  }
end

-- Returns {version, state, erased, digest}, or nil if the job has no marker.
local function of(id)
  return parse(redis.call('HGET', hash_for(id), id))
end

local function hash_at(place)
  return K.moved(string.format('%03x', place))
end

-- Returns the markers in the hash with this number, by their jobs' ids.
local function in_hash(place)
  local found = {}
  for id, text in pairs(base.read_hash(hash_at(place))) do found[id] = parse(text) end
  return found
end

-- Removes the keys in the hash with this number whose jobs have no marker. Returns how many fields it looked at.
local function release_unheld_keys(place)
  local seen = 0
  for field, id in pairs(base.read_hash(hash_at(place))) do
    seen = seen + 1
    if string.sub(field, 1, 1) == 'k' and not of(id) then redis.call('HDEL', hash_at(place), field) end
  end
  return seen
end

local function digest_of(record)
  return string.sub(record.request or '', 1, DIGEST_CHARS)
end

local function key_field(record)
  return 'k' .. string.sub(redis.sha1hex((record.tenant or '') .. ':' .. record.key), 1, 32)
end

-- Returns the id of the moved job that has the request's idempotency key.
local function holder_of(record)
  local field = key_field(record)
  return redis.call('HGET', hash_for(field), field)
end

local function release_key(job)
  local field = job.key and holder_of(job) == job.id and key_field(job)
  if field then redis.call('HDEL', hash_for(field), field) end
end

local function set(job, version)
  local plain = job.key and not (job.parent or job.retried_as or job.undone)
  local letter = string.sub(job.erased and string.upper(job.state) or job.state, 1, 1)
  local marker = string.format('%d %s %s', version, letter, plain and digest_of(job) or '')
  redis.call('HSET', hash_for(job.id), job.id, marker)
  if job.key then redis.call('HSET', hash_for(key_field(job)), key_field(job), job.id) end
  if number(job.seq) > number(redis.call('HGET', K.meta, 'moved_top')) then redis.call('HSET', K.meta, 'moved_top', job.seq) end
end

local function forget_digest(id)
  local marker = redis.call('HGET', hash_for(id), id)
  if marker then redis.call('HSET', hash_for(id), id, (string.gsub(marker, '%x*$', '', 1))) end
end

local function clear(job)
  redis.call('HDEL', hash_for(job.id), job.id)
  release_key(job)
end

-- Counts a job among those that are only in the database, or with -1 takes it off.
local function count(job, by)
  for _, field in ipairs({job.state, 'tenant:' .. (job.tenant or '')}) do
    if redis.call('HINCRBY', K.moved_counts, field, by) <= 0 then redis.call('HDEL', K.moved_counts, field) end
  end
end

-- Returns the answer to a request that repeats a job which is not in Redis, or nil if there is no such job. Where the
-- marker does not settle it, the answer is `job_not_found`, on which the caller recalls the job and asks again.
local function answer_to_repeat(id, record, needs_job)
  local marker = id and of(id)
  if not marker then return nil end
  if needs_job then return {'job_not_found', id} end
  if id == record.id and marker.state ~= 'cancelled' then return {'ok', id} end
  if not marker.digest or record.keep then return {'job_not_found', id} end
  return {marker.digest == digest_of(record) and 'ok' or 'idempotency_mismatch', id}
end

return {
  HASHES = HASHES,
  of = of,
  in_hash = in_hash,
  holder_of = holder_of,
  release_key = release_key,
  release_unheld_keys = release_unheld_keys,
  set = set,
  forget_digest = forget_digest,
  clear = clear,
  count = count,
  answer_to_repeat = answer_to_repeat,
}
