-- All that is known of one job, for the history.
--- use: job

-- Returns {view, events} and about how many bytes that is.
local function dossier(job)
  local shown, events = view(job), redis.call('LRANGE', K.events(job.id), 0, -1)
  local bytes = #shown[1]
  for _, text in ipairs(shown[2]) do bytes = bytes + #text end
  for _, text in ipairs(events) do bytes = bytes + #text end
  return {shown, events}, bytes
end
