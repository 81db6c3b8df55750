-- Claiming one job for a worker's slot.
--- use: lease ready

local function claim(worker, token)
  local answer = answer_without_claiming(worker, token)
  if answer then return answer end
  local job = take_ready(worker)
  if not job then return {} end
  local fields = {attempt = number(job.attempt) + 1, started = job.started or now, heard = job.messages}
  move(job, 'running', grant(job, worker, token, fields), {worker = worker})
  return {as_claim(job)}
end
