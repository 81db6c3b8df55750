-- Claims jobs for a worker's slot.

local leases = require('leases')
local packs = require('packs')
local ready = require('ready')
local records = require('records')
local rewinds = require('rewinds')
local states = require('states')

local running_event  -- the same for all the jobs of a call

-- Leases a job that `ready.take` gave, and returns its claim.
local function start(job, worker, token, sliced)
  if records.is_packed(job) then return packs.open(job, worker, token) end
  local fields = {
    attempt = number(job.attempt) + 1, started = job.started or now, heard = job.messages,
    start = job.repeatable ~= '1' and rewinds.count_start(), sliced = sliced or false,
  }
  running_event = running_event or cjson.encode({worker = worker})
  states.move(job, 'running', leases.grant(job, worker, token, fields), running_event)
  return leases.as_claim(job)
end

-- Claims up to `most` jobs from the lanes in the set `served`, all under one token.
local function claim(worker, token, served, most)
  local claims = leases.answer_without_claiming(worker, token)
  if claims then return claims end
  claims = {}
  for index = 1, most do
    local job = ready.take(served)
    if not job then break end
    claims[index] = start(job, worker, token)
  end
  return claims
end

return {start = start, claim = claim}
