-- Settle some of a pack's rows. `endings` is a JSON list. Each has the row's `id`, the fields of its
-- `Outcome`, and its `notes` as {number, type, data, name}. One without a `kind` only adds its notes.
-- Out: how many rows the pack has left, or -1 if its lease is gone. Events: the notes, and whatever `settle` leads to.
--- in: id token endings

local lost = require('lost')
local notes = require('notes')
local outbox = require('outbox')
local pack_endings = require('pack_endings')
local records = require('records')

local pack = records.load(A.id)
local leased = pack and pack.token == A.token

local function finish(job, ending)
  if not (leased and redis.call('ZSCORE', K.pack_rows(pack.id), job.id)) then
    return ending.kind and lost.note_late_outcome(job, A.token, ending)
  end
  for _, note in ipairs(ending.notes) do notes.add(job, A.token, note) end
  if not ending.kind then return end
  -- Reading a large pack's results outlasts many crashes. A pack that gets on with it did not cause them.
  if pack.crashes and pack.phase == 'accepting' then records.put(pack, {crashes = false}) end
  pack_endings.settle_row(pack, job, ending)
  if ending.annotations and job.state == 'succeeded' then
    redis.call('HSET', K.data(job.id), 'annotations', ending.annotations)
  end
end

for _, ending in ipairs(cjson.decode(A.endings)) do
  local job = records.load(ending.id)
  if job then finish(job, ending) end
end
outbox.run_added_cascades()
return leased and redis.call('ZCARD', K.pack_rows(pack.id)) or -1
