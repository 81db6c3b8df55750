-- Taking a place at each gate when an attempt starts, and giving it back. Money is in millionths.
--- use: batch gates lines tally wake

local function enter(gate, job)
  redis.call('SADD', K.running(gate), job.id)
  local limit = limit_of(gate)
  if number(limit.count) == 0 then return end
  local paced = math.max(paced_until(gate, limit), now) + limit.period / limit.count
  redis.call('SET', K.paced(gate), paced, 'PXAT', math.ceil(paced))
  redis.call('LPUSH', K.starts(gate), now)
  redis.call('LTRIM', K.starts(gate), 0, limit.count - 1)
  redis.call('PEXPIRE', K.starts(gate), limit.period)
end

local SHORT_LINES = 100  -- how far down a budget's parked lines one that fits is looked for

-- A budget has no room for a line. Its batch, if it has one, notes that as `short`.
local function fall_short(line, gate)
  local batch = string.match(line, '^[^|]*|[^|]*|([^|]*)')
  if redis.call('EXISTS', K.batch(batch)) == 0 then return end
  redis.call('HSET', K.batch(batch), 'short', line)
  -- While others still run, what they reserved may yet come free.
  if number(redis.call('HGET', account_of(gate), 'reserved')) == 0 then alert(batch, 'out_of_budget') end
end

-- Put up to `most` of a gate's parked lines back, if they could pass. A limit is closed to all or to none, but a
-- budget that has no room for one line may have it for a cheaper one.
local function reopen(gate, most)
  for _, line in ipairs(redis.call('ZRANGE', K.parked(gate), 0, account_of(gate) and SHORT_LINES or most)) do
    -- Those put back may have no worker, or be held by another gate, and then the rest must not wait for them.
    if most == 0 then return revisit(gate, now + 50) end
    local why, time = closed_to(line, gate)
    if why == 'budget' then
      fall_short(line, gate)
    elseif why then
      return time and revisit(gate, time)
    else
      local lane = unpark(line)
      wake(lane, terms_of(lane).kind, 1)
      most = most - 1
    end
  end
end

local function book(job, field, amount)
  if amount == 0 then return end
  local batch = job.batch or job.group
  if batch and redis.call('EXISTS', K.batch(batch)) == 1 then redis.call('HINCRBY', K.batch(batch), field, amount) end
  redis.call('HINCRBY', K.tenant(job.tenant or ''), field, amount)
end

local function add_cost(job, amount)
  put(job, {cost = number(job.cost) + amount})
  book(job, 'spent', amount)
  tally('cost', job, 'sum', amount)
end

local function unreserve(job, amount)
  if amount == 0 then return end
  put(job, {reserved = number(job.reserved) - amount})
  book(job, 'reserved', 0 - amount)
end

local function pass_gates(job, terms)
  let_through(terms.provider, job, true)
  if not (terms.limits or job.gates or job.estimate) then return end
  local taken = (terms.limits or '') .. ',' .. (job.gates or '')
  for gate in items(taken) do enter(gate, job) end
  put(job, {taken = taken, reserved = job.estimate or false, charged = false, assumed = false})
  book(job, 'reserved', number(job.estimate))
end

-- An attempt that named no charge of its own is taken to have cost its estimate.
local function leave_gates(job)
  local taken, rest = job.taken, number(job.reserved)
  unreserve(job, rest)
  if rest > 0 and not job.charged then
    add_cost(job, rest)
    put(job, {assumed = rest})
  end
  if taken then put(job, {taken = false, reserved = false}) end
  for gate in items(taken) do
    redis.call('SREM', K.running(gate), job.id)
    if string.find(gate, ':', 1, true) then reopen(gate, 1) else revisit('*', now) end
  end
  for _, gate in ipairs(job.estimate and gates_of(job) or {}) do
    if account_of(gate) then reopen(gate, 1) end
  end
end

local function charge(job, amount)
  local assumed = number(job.assumed)  -- a generation that was given up on, and is now followed again
  put(job, {charged = 1, assumed = false})
  add_cost(job, amount - assumed)
  unreserve(job, math.max(0, math.min(amount, number(job.reserved))))
end
