-- Admit a batch's rows from number `first` on. `rows` is a JSON list of requests, with {skipped} for a row that is
-- invalid. Rows are admitted strictly in order, so one number tells any submitter, or a repeated call, where to
-- continue. `alike` says that the rows are fit for `admission.admit_alike`.
-- Out: {'ok', how many rows are loaded} or a refusal, which may come after some rows went in.
--- in: id first:number rows alike max_backlog:number
--- flags: none

local admission = require('admission')
local batches = require('batches')
local markers = require('markers')

local batch = batches.load(A.id)
if not batch then return {'batch_not_found', A.id} end
if batch.stopped then return {'batch_stopped'} end
local loaded, rows = number(batch.loaded), cjson.decode(A.rows)
if A.first > loaded or A.first + #rows > number(batch.total) then return {'rows_out_of_place', loaded} end

-- A Redis that was restored from a backup may be loading rows that have run since.
local rewound, refusal = redis.call('HEXISTS', K.meta, 'restored') == 1, nil
if A.alike and A.first == loaded and not (rewound or batch.pilot) and admission.admit_alike(rows, A.max_backlog) then
  loaded = loaded + #rows
end
for index = loaded, A.first + #rows - 1 do
  local row = rows[index - A.first + 1]
  local marker = rewound and row.record and markers.of(row.record.id)
  if marker then
    redis.call('HINCRBY', K.batch(A.id), 'n:' .. marker.state, 1)
  elseif row.skipped then
    redis.call('HSET', K.skipped(A.id), index, row.skipped)
    -- A skipped row gives its place in the pilot to the next one.
    if index < number(redis.call('HGET', K.batch(A.id), 'pilot')) then redis.call('HINCRBY', K.batch(A.id), 'pilot', 1) end
  else
    refusal = admission.refusal_of(row, A.max_backlog)
    if refusal then break end
    admission.admit(row)
  end
  loaded = index + 1
end
redis.call('HSET', K.batch(A.id), 'loaded', loaded)
batches.end_if_done(A.id)
return refusal or {'ok', loaded}
