-- All that is known of one job, for the history.
--- use: view

-- Returns {view, events, children} and about how many bytes that is.
local function dossier(job)
  local shown, _, events = view(job), events_of(job, 0, 0)
  local bytes = weight(shown)
  for _, text in ipairs(events) do bytes = bytes + #text end
  return {shown, events, job.open_children and redis.call('ZRANGE', K.children(job.id), 0, RELATIVES - 1)}, bytes
end
