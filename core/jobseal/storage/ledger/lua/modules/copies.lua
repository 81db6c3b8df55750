-- A job's copy, which is all that Redis holds of it. `model/job_copy.py` reads it.
--
-- Once the database has the copy, the job's field `copied` is `VERSION DIGEST`, and the job is in `K.copied` in place of
-- `K.finished`.

local base = require('base')
local files = require('files')
local lineage = require('lineage')
local records = require('records')

-- These say how the job is tied to what else is in Redis, and are no change to the job.
local TIES = {id = true, pins = true, keeps = true, copied = true, recalled = true, kept = true}

-- A finished job's other keys only grow, unless its record changes too. So their sizes stand for them.
local function digest_of(job)
  local id, parts = job.id, {}
  for name, value in pairs(job) do
    if not TIES[name] then parts[#parts + 1] = name .. '=' .. value end
  end
  table.sort(parts)
  parts[#parts + 1] = job.burst and lineage.next_after(id, job.retried_as, job.burst) or ''
  parts[#parts + 1] = redis.call('LLEN', K.events(id)) .. ' ' .. redis.call('HLEN', K.data(id))
  parts[#parts + 1] = job.pins and redis.call('SCARD', K.joiners(id)) or 0
  parts[#parts + 1] = job.open_children and redis.call('ZCARD', K.children(id)) or 0
  return string.sub(redis.sha1hex(table.concat(parts, '\n')), 1, 16)
end

local function version_of(job)
  return number(string.match(job.copied or '', '^%d+'))
end

local function is_current(job)
  return string.match(job.copied or '', '%x+$') == digest_of(job)
end

local function note_copied(job, version, digest)
  redis.call('HSET', K.job(job.id), 'copied', string.format('%d %s', version, digest or digest_of(job)))
  redis.call('ZREM', K.finished, job.id)
  redis.call('ZADD', K.copied, number(job.changed), job.id)
end

-- Iterates over a list of `ID DIGEST`.
local function listed(text)
  return string.gmatch(text or '', '([^, ]+) (%x+)')
end

local function filled(values)
  return next(values) and values or nil
end

local function details_of(job)
  local id, children = job.id, {}
  local flat = job.open_children and redis.call('ZRANGE', K.children(id), 0, -1, 'WITHSCORES') or {}
  for i = 1, #flat, 2 do children[flat[i]] = flat[i + 1] end
  return {
    parameters = redis.call('HGET', K.lanes, records.lane_of(job)) or nil,
    events = filled(redis.call('LRANGE', K.events(id), 0, -1)),
    log_tail = job.log_notes and filled(redis.call('ZRANGE', K.log_tail(id), 0, -1)),
    stream = job.streamed and filled(redis.call('LRANGE', K.stream(id), 0, -1)),
    entries = job.entries and filled(base.read_hash(K.entries(id))),
    signals = job.signals and filled(base.read_hash(K.signals(id))),
    children = filled(children),
    joined = filled(base.read_hash(K.joined(id))),
    joiners = job.pins and filled(redis.call('SMEMBERS', K.joiners(id))),
    holds = filled(redis.call('SMEMBERS', K.holds(id))),
  }
end

-- Returns {record, data, details} as JSON, and their size.
local function read(job, without_details)
  local record, data = {}, base.read_hash(K.data(job.id))
  for name, value in pairs(job) do record[name] = value end
  record.keeps, record.kept, record.copied, record.recalled = job.keeps or job.kept, nil, nil, nil
  record.retried_as = lineage.next_after(job.id, job.retried_as, job.burst)
  record.batch_name = job.batch and redis.call('HGET', K.batch(job.batch), 'name') or job.batch_name
  data.call = redis.call('GET', K.call(job.id)) or ''
  local copy = {cjson.encode(record), cjson.encode(data), without_details and '{}' or cjson.encode(details_of(job))}
  return copy, #copy[1] + #copy[2] + #copy[3]
end

local function write_hash(key, fields)
  for name, value in pairs(fields or {}) do redis.call('HSET', key, name, value) end
end

-- Writes all of a copy but its record, in place of what the job has.
local function write_contents(job, data, details)
  local id = job.id
  redis.call('UNLINK', K.data(id), K.events(id), K.log_tail(id), K.stream(id), K.entries(id), K.signals(id))
  redis.call('SET', K.call(id), data.call or '')
  data.call = nil
  write_hash(K.data(id), data)
  write_hash(K.entries(id), details.entries)
  write_hash(K.signals(id), details.signals)
  write_hash(K.joined(id), details.joined)
  for _, event in ipairs(details.events or {}) do redis.call('RPUSH', K.events(id), event) end
  for _, chunk in ipairs(details.stream or {}) do redis.call('RPUSH', K.stream(id), chunk) end
  for _, line in ipairs(details.log_tail or {}) do redis.call('ZADD', K.log_tail(id), string.match(line, '^%d+'), line) end
  for child, seq in pairs(details.children or {}) do redis.call('ZADD', K.children(id), seq, child) end
  for _, parent in ipairs(details.joiners or {}) do redis.call('SADD', K.joiners(id), parent) end
  for _, file in ipairs(details.holds or {}) do files.hold(job, string.match(file, '%x*$')) end
end

return {
  TIES = TIES,
  digest_of = digest_of,
  version_of = version_of,
  is_current = is_current,
  note_copied = note_copied,
  listed = listed,
  read = read,
  write_hash = write_hash,
  write_contents = write_contents,
}
