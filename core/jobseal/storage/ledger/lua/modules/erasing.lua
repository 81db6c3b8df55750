-- Cuts a finished job down to its stub, which says that the job existed and how it ended, and holds none of its data.

local cache_entries = require('cache_entries')
local files = require('files')
local lost = require('lost')
local markers = require('markers')
local records = require('records')

local function set_of(words)
  local set = {}
  for word in string.gmatch(words, '%S+') do set[word] = true end
  return set
end

-- Every other field goes, so a field that is added later is erased unless it is named here.
local KEPT = set_of([[
  id tenant principal tool alias version kind effect repeatable queue contract runs_as provider rule mode priority workflow
  state first code effects attempt cancel cancel_children undone erased
  seq created started changed ended origin schedule tick retention keep key keyed
  cost cost_rounding children_cost children_cost_rounding saved saved_rounding
  parent depth open_children after waits batch batch_name row group pins keeps kept
  retry_of retried_as resumed replacements burst cached_from cache_ttl
  dropped copied recalled
]])

-- Releases a job's, batch's or cache entry's files, and notes them for deletion. Returns how many there were.
local function give_up_files(holder)
  local held = redis.call('SMEMBERS', K.holds(holder))
  for _, file in ipairs(held) do redis.call('SADD', K.erasing, 'file ' .. file) end
  files.release({id = holder})
  return #held
end

local function forget_entry(key)
  give_up_files('cache:' .. key)
  cache_entries.remove(key)
end

-- With `keep_request`, the digest of its call stays. By that, a parent that is not erased knows the job as its child,
-- and does not submit it again. Returns how many files it held.
local function scrub(job, keep_request)
  local id, fields = job.id, {}
  if job.cache_key then forget_entry(job.cache_key) end
  if job.cache_ran then forget_entry(string.match(job.cache_ran, '%S*$')) end
  for tag in items(job.tags) do redis.call('ZREM', K.by_tag(tag), id) end
  if job.batch and redis.call('HEXISTS', K.batch(job.batch), 'source') == 1 then
    redis.call('SADD', K.erasing, string.format('row %s %d', job.batch, number(job.row)))
  end
  lost.forget_lost_attempts(job)
  markers.forget_digest(id)
  redis.call('UNLINK', K.data(id), K.events(id), K.log_tail(id), K.stream(id), K.entries(id), K.signals(id), K.joined(id))
  redis.call('SET', K.call(id), '')
  for name in pairs(job) do
    local stays = KEPT[name] or (name == 'request' and keep_request) or (name == 'cause' and job.code == 'replaced')
    if not stays then fields[name] = false end
  end
  fields.fingerprint = ''
  records.put(job, fields)
  return give_up_files(id)
end

return {give_up_files = give_up_files, forget_entry = forget_entry, scrub = scrub}
