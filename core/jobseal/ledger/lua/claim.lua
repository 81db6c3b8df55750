-- Claim the best job that this worker can run.
-- Out: a list of at most one claim. Events: running.
--- in: worker token
--- use: claim

return claim(A.worker, A.token)
