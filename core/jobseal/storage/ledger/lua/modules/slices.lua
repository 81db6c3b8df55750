-- A slice is several short jobs that a slot claims in one call, and runs one after another. Each has a lease and a
-- token of its own. Those that the slot does not begin come back as `unstarted`, and count for nothing.

local buffered = require('buffered')
local claiming = require('claiming')
local leases = require('leases')
local observed_costs = require('observed_costs')
local ready = require('ready')
local records = require('records')

local INPUT_BYTES = 256 * 1024  -- a slice takes no further job once its calls come to this

-- Whether taking the job a moment early, and perhaps giving it back, can make no difference to it or to other jobs.
-- A job that has been tried before goes alone, so that a crash can be counted against it.
local function is_plain(job, short)
  return job.repeatable == '1' and string.find(short, ',' .. (job.tool or '') .. ',', 1, true) and not (
    job.started or job.workflow or job.resumes or job.provider or job.gates or job.estimate or job.tokens
    or job.start_by or job.valid_until or job.sequences or job.cache_key or records.is_packed(job))
end

local function claim_all(worker, token, most, short, claims)
  local served = K.serves_singly(worker)
  local job = ready.take(served)
  if not job then return end
  local function may_follow(other, terms)
    return is_plain(other, short) and not terms.limits and not ((other.batch or other.group) and observed_costs.of(other))
  end
  local following = not job.taken and is_plain(job, short) and ready.take(served, nil, may_follow)
  claims[1] = claiming.start(job, worker, token, following and 1)
  local slot, turn = leases.parse(token)
  local bytes = #(claims[1][2] or '')
  while following do
    local count = #claims
    claims[count + 1] = claiming.start(following, worker, string.format('%s.%d', slot, turn + count), 1)
    bytes = bytes + #(claims[count + 1][2] or '')
    following = count + 1 < most and bytes < INPUT_BYTES and ready.take(served, nil, may_follow)
  end
end

-- Claims the best job, and the jobs after it for as long as all are plain jobs of the tools in the list `short`, up to
-- `most`. Their tokens count up from `token`.
local function claim(worker, token, most, short)
  local claims = leases.answer_without_claiming(worker, token, most)
  if claims then return claims end
  claims = {}
  buffered.during(function() claim_all(worker, token, most, ',' .. short .. ',', claims) end)
  return claims
end

return {claim = claim}
