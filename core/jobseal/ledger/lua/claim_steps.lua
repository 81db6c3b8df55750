-- Claim generations whose next step is due, then new ones. With `alone`, claim suspects instead.
-- Out: {claims, milliseconds until the next step is due or -1}. Events: generating.
--- in: worker token limit:number alone
--- use: lease ready step

local steps = A.alone and K.suspects or K.steps
local lanes = redis.call('SMEMBERS', K.serves(A.worker))
local claims = answer_without_claiming(A.worker, A.token)

local function take_due(lane, count)
  for _, id in ipairs(redis.call('ZRANGE', steps(lane), '-inf', now, 'BYSCORE', 'LIMIT', 0, count)) do
    redis.call('ZREM', steps(lane), id)
    local job = load(id)
    if job and job.state == 'generating' and not job.token then
      put(job, grant(job, A.worker, A.token, {}))
      claims[#claims + 1] = as_claim(job)
    end
  end
end

if not claims then
  claims = {}
  -- The lane that has waited longest goes first, so that a crowded one starves no other.
  local due = {}
  for _, lane in ipairs(lanes) do
    local time = first_score(steps(lane))
    if time and time <= now then due[#due + 1] = {lane = lane, time = time} end
  end
  table.sort(due, function(a, b) return a.time < b.time end)
  -- A quarter is kept for new generations, so that a flood of polls cannot keep them from starting.
  -- The turn rounds it up now and then, or a small limit would never leave one.
  local kept = math.floor((A.limit + tonumber(string.match(A.token, '%d+$')) % 4) / 4)
  local share = not A.alone and ready_lanes(A.worker)[1] and A.limit - kept or A.limit
  for _, entry in ipairs(due) do
    if #claims < share then take_due(entry.lane, share - #claims) end
  end
  while not A.alone and #claims < A.limit do
    local job = take_ready(A.worker)
    if not job then break end
    local fields = {
      attempt = number(job.attempt) + 1, started = job.started or now,
      phase = 'submitting', deadline = now + number(job.timeout), tries = false,
    }
    move(job, 'generating', grant(job, A.worker, A.token, fields), {worker = A.worker})
    claims[#claims + 1] = as_claim(job)
  end
end

local soonest = not A.alone and ready_lanes(A.worker)[1] and now or math.huge
for _, lane in ipairs(lanes) do soonest = math.min(soonest, first_score(steps(lane)) or math.huge) end
return {claims, soonest == math.huge and -1 or math.max(0, soonest - now)}
