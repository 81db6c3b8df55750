-- What a job waits for before it is ready, in order: its approval, then its time.
--- use: ready

local function advance(job, fields, data)
  if job.approval and not job.decision then return move(job, 'awaiting_approval', fields, data) end
  enqueue_after(job, number(job.due) - now, fields, data)
end
