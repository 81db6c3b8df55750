-- What applies to a whole lane: a pause of its queue, its provider, its tool's limits that have no key, and a pack
-- that is filling.

local limiters = require('limiters')
local providers = require('providers')

-- Returns nil if the lane is open. Otherwise it returns the reason, until when it holds if that is known, and the limit
-- or the provider that is the cause, if one is.
local function closed(terms)
  if terms.paused then return 'paused' end
  local why, time, cause
  if terms.provider then
    why, time = providers.held(terms.provider, true)
    cause = why and 'provider:' .. terms.provider.name
  end
  for limiter in items(terms.limits) do
    if not why then
      why, time = limiters.closed(limiter)
      cause = why and 'limit:' .. limiter
    end
  end
  if not why then return terms.filling or nil end
  return why, terms.other_opens and math.min(time or math.huge, terms.other_opens) or time, cause
end

-- While a provider is unhealthy, its lane takes the terms of the first fallback that is healthy or may be probed. The
-- lane's own provider still gets its probes. `list` has "TOOL PROVIDER LIMITS" for each fallback, between semicolons.
local function with_fallback(terms, list)
  for tool, provider, limits in string.gmatch(list, '([^; ]+) ([^; ]+) ([^;]*)') do
    local why, time = closed(terms)
    if not why or why == 'paused' or not terms.provider.state then break end
    terms = {kind = terms.kind, provider = providers.load(provider), limits = limits, fallback = tool, other_opens = time}
  end
  return terms
end

local function of(lane)
  local queue, tool = string.match(lane, '^([^/]*)/([^/]*)')
  local own, limits, paused, filling =
    unpack(redis.call('HMGET', K.terms, 'lane:' .. lane, 'tool:' .. tool, 'paused:' .. queue, 'filling:' .. lane))
  local kind, provider = string.match(own or 'tool', '^(%a+) ?(.*)$')
  provider = provider ~= '' and providers.load(provider) or nil
  local terms = {kind = kind, provider = provider, limits = limits, paused = paused, filling = filling}
  local fallbacks = terms.provider and terms.provider.state and redis.call('HGET', K.terms, 'tool:' .. tool .. '/fallbacks')
  return fallbacks and with_fallback(terms, fallbacks) or terms
end

-- Whether a healthy fallback would take the lane's next job.
local function falls_back(lane)
  local terms = of(lane)
  return terms.fallback and not terms.provider.state
end

return {of = of, closed = closed, falls_back = falls_back}
