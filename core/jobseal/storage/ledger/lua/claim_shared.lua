-- Claim jobs of shared tools. With `polite`, a worker that has one slot claims none while other jobs wait for that slot.
-- Out: claims. Events: running.
--- in: worker token limit:number polite

local buffered = require('buffered')
local claiming = require('claiming')
local ready = require('ready')

local others = ready.lanes_in(K.serves_singly(A.worker))
local giving_way = A.polite and next(others) and redis.call('HGET', K.worker(A.worker), 'slots') == '1'
local claims
buffered.during(function()
  claims = claiming.claim(A.worker, A.token, K.serves_shared(A.worker), giving_way and 0 or A.limit)
end)
-- The wake-up that this slot took may have been meant for those other jobs.
if claims[1] then ready.wake_lanes(others, 1) end
return claims
