"""Every Redis key and channel of an app, and so the map of what Redis holds.

Python asks a `Keys`; a script writes `K.NAME` or `K.NAME(part)`. The templates are stored data and must not
change, which is why some differ from their names.
"""

TEMPLATES = {
    # One job. Short fields and long ones are kept apart, so that Redis can pack the short ones.
    "job": "job:{}",  # hash: state, sealed terms, counters, lease
    "call": "call:{}",  # the canonical call
    "data": "data:{}",  # hash of opaque JSON: result, error, progress, checkpoint, pin, ref, output, files
    "events": "events:{}",  # list, oldest first. The first of all is rebuilt from the record, and is not here.
    "log_tail": "log-tail:{}",  # the newest lines of a long log, by their numbers
    "stream": "stream:{}",  # list of chunks, oldest first
    "entries": "entries:{}",  # hash: a job's journal of steps, waits and undos, each sealed
    "signals": "signals:{}",  # hash; see `lua/send_signal.lua`
    "idempotency": "idempotency:{}:{}",  # tenant, digest of the key -> job id
    "job_of_snapshot": "job-of-snapshot:{}:{}",  # tenant, a snapshot's id -> the earlier job with its key; expires
    # What is to be done
    "heads": "heads",  # the set of lanes with jobs that could start. See `lua/modules/fairness.lua` for the next five.
    "tenants": "tenants:{}",
    "groups": "shares:{}",
    "ready": "ready:{}",
    "wait_queue": "line:{}",
    "served": "served",  # hash: tenant, or tenant and batch -> its last turn
    "waiting": "waiting:{}",  # per lane: all its ready jobs, by when they became so
    "scheduled": "scheduled",  # job ids by due time
    "timers": "timers",  # workflows that wait, by the time at which their wait is over
    "last_starts": "last-starts",  # job ids by the time at which they are too late to start
    "phase_calls": "steps:{}",  # per lane: generations by the time of their next phase call
    "fetches": "fetches:{}",  # the same, for output that expires: these go first, whatever the provider's state
    "suspects": "suspects:{}",  # the same, for those that were in a phase call when a poller died
    "finished": "finished",  # job ids by end time, for retention; with a database, those that are still to be copied
    "expiring": "expiring",  # finished jobs, and b:BATCH, that have a retention of their own, by its end
    "lanes": "lanes",  # hash: lane -> its parameter names
    "lane_jobs": "lane-jobs",  # hash: lane -> how many records refer to it
    # A hash: lane:LANE -> kind and provider; tool:NAME[/fallbacks] -> its limits; paused:QUEUE; filling:LANE
    "terms": "terms",
    "cascades": "chores",  # list: endings and cancels that are still to be passed on
    # Per lane set, unless said otherwise. See `lua/modules/lane_sets.lua`. All of these can be rebuilt.
    "lane_sets": "lane-sets",  # one hash: a lane set's id -> how far the check of its index has come
    "lane_set_of": "lane-set-of",  # one hash: the key of a worker's lanes -> the id of their lane set
    "lane_set": "lane-set:{}",  # the set of its lanes
    "lane_set_users": "lane-set-users:{}",  # the set of the keys of workers' lanes that are the same as it
    "loose_lanes": "loose-lanes:{}",  # the set of those that a claim compares one by one
    "indexed_lanes": "indexed-lanes:{}",  # the set of those that are wholly in its index
    "closed_lanes": "closed-lanes:{}",  # per SET|CAUSE: the set of those that the cause holds back
    "closed_by": "closed-by:{}",  # those causes, by the time at which they end
    "lane_index": "lane-index:{}",  # per SET, SET|TENANT and SET|TENANT|GROUP
    "to_index": "to-index:{}",  # per SET|LANE: list of the scans that are left before the lane is wholly in the index
    "indexed_in": "indexed-in:{}",  # per lane: the set of the lane sets whose indexes follow its changes
    # Limiters: limits and budgets
    "limits": "limits",  # hash: NAME -> as declared; LIMITER! -> as an operator set it
    "changed_limits": "changed-limits",  # the set of those whose throttled wait queues must be checked again
    "running": "running:{}",  # per limiter: the set of its jobs in flight
    "starts": "starts:{}",  # per limiter: list of its latest starts; expires
    "paced": "paced:{}",  # per limiter: the time of its next evenly spread start; expires
    "token_window": "token-window:{}",  # per limiter, a hash: time -> tokens, and the job that waits for room; expires
    "throttled": "parked:{}",  # per limiter: the wait queues that it has throttled
    "throttled_costs": "parked-costs:{}",  # per budget: those queues by their cheapest job, or 0 if not yet known
    "wait_queue_costs": "line-costs:{}",  # per queue that a budget has throttled: its first jobs, by estimate
    "throttled_by": "parking",  # hash: wait queue -> the limiter that has throttled it
    "rechecks": "revisits",  # limiters, * for all lanes and *ID for a lane set, by the time to check them again
    "tenant": "tenant:{}",  # hash: backlog and its cap; budget, spent, reserved, observed costs
    "restricted_tenants": "restricted-tenants",  # the names of those that have a budget or a cap, in order
    # Jobs that belong together
    "waiters": "waiters:{}",  # per job, b:BATCH, p:BATCH or c:PARENT: the set of jobs that wait for it to end
    "children": "children:{}",  # per job: in order of admission
    "joined": "joined:{}",  # per job, a hash: a child's place -> the job there, if that has another id or parent
    "joiners": "joiners:{}",  # per job: the set of other parents that joined it by its idempotency key
    "awaited": "awaited:{}",  # per running job: what it waits for while it holds its slot; expires
    "sequence": "sequence:{}",  # per key of an ordered limit, `debounce` or `unique`: its unfinished jobs, in order
    "rows_behind": "rows-behind:{}",  # per batch: the set of its rows that await their turn in a sequence
    "batch": "batch:{}",  # hash: terms, counts, budget
    "batch_name": "batch-name:{}:{}",  # tenant, name -> batch id
    "used_batch_names": "used-batch-names:{}",  # per tenant: the set of the names of batches that have been removed
    "batches": "batches:{}",  # per tenant, and * for all: in order of creation
    "skipped": "skipped:{}",  # per batch, a hash: row -> why it has no job
    "finished_batches": "finished-batches",  # by end time
    "schedules": "schedules",  # hash: TENANT/NAME -> sealed record, for those made through the API
    "ticks": "ticks",  # hash: TENANT/NAME -> its last tick and job
    # The cache. See `lua/modules/cache_entries.lua` and `duplicates.lua`.
    "cache_entry": "cache:{}",  # per cache key, a hash: the sealed entry, its result and its times
    "cache_expiry": "cache-expiry",  # cache keys by the time at which their entries end
    "cache_leader": "cache-leader:{}",  # per cache key, a hash: the job that runs for all, the round, failures
    "duplicates": "duplicates:{}",  # per cache key: its queued jobs, by the round in which they were placed
    "cache_due": "cache-due",  # cache keys by the time to place their jobs again
    "cache_hits": "cache-hits",  # job ids by the time to offer them their entry
    "rows_aside": "rows-aside:{}",  # per batch: the set of its rows that are hits or wait for a duplicate
    # Packs. A pack's own record and data have the keys of a job's.
    "pack_rows": "pack-rows:{}",  # per pack: the rows that it has yet to settle, in the order in which they joined
    "pack_cancels": "pack-cancels:{}",  # per pack: the set of those that were cancelled after it was sent
    "unsettled_packs": "unsettled-packs",  # the set of packs whose rows the scheduler is ending
    "quota": "quota:{}",  # per PROVIDER/NAME, a hash: the tokens that packs have enqueued, and the limit as learned
    # Webhooks
    "delivery": "delivery:{}",  # hash: the event to send, and each try
    "deliveries": "deliveries:{}",  # per tenant: in order of creation
    "outbox": "outbox:{}",  # per digest of a host: deliveries by due time
    "hosts": "hosts",  # those digests, by their first due time
    "finished_deliveries": "finished-deliveries",  # by end time
    # Listing: job ids in order of admission
    "by_state": "index:state:{}",
    "by_tool": "index:tool:{}",
    "by_tenant": "index:tenant:{}",
    "by_batch": "index:batch:{}",
    "by_source": "index:source:{}",  # per job: those that got its result from the cache
    "by_tag": "index:tag:{}",  # per NAME:VALUE
    "on_hold": "index:held:{}",  # per tenant, and * for all: those that wait to be released
    # The fleet
    "workers": "workers",  # worker ids by the end of their lease
    "worker": "worker:{}",  # hash: what it offers
    "serves": "serves:{}",  # per worker: the set of its lanes
    "serves_singly": "serves-singly:{}",  # the same, in two parts: lanes whose jobs each take a slot,
    "serves_shared": "serves-shared:{}",  # and lanes whose jobs share one
    "leases": "leases:{}",  # per worker: job id -> token
    "lost": "lost:{}",  # per worker that was given up: the set of `JOB TOKEN` that it may still be running; expires
    "turns": "turns:{}",  # per worker: slot -> number of its latest claim
    "capacity": "capacity",  # hash: lane -> live slots that serve it
    # Providers
    "providers": "providers",  # the set of their names
    "provider": "provider:{}",  # hash: limits, pause, health, the probe, the next free request
    "in_flight": "in-flight:{}",  # per provider: the set of its running and generating jobs
    "passes": "passes:{}",  # per provider, a hash: what has passed since it last turned a job away; expires
    "rejected": "rejected:{}",  # per provider: the jobs that it is turning away, by the last time; expires
    "handles": "handles:{}",  # per provider, a hash: digest of its id for a generation -> job id
    # Files, each known as TENANT/SHA256
    "holds": "holds:{}",  # per job, batch, `schedule:ID` or `cache:KEY`: the set of files that it takes or made
    "held": "held",  # hash: file -> how many jobs hold it
    "deleting": "condemned:{}",  # a file that is being deleted; expires
    # Skills, per tenant and * for the shared ones
    "skills": "skills:{}",  # hash: name -> its versions' statuses, and its attachments
    "skill_texts": "skill-texts:{}",  # hash: digest -> description and text
    "skill_outcomes": "skill-outcomes",  # hash: SCOPE/NAME@VERSION|STATE -> how many jobs that used it ended so
    # History
    "journal": "journal",  # refusals and operators' acts, numbered along with the jobs
    "refusals": "refusals",  # hash: actor -> how many were journalled this minute; expires
    "archive": "archive",  # release 0.1's index of its archive, until that has been imported and deleted
    "archived": "archived",  # job ids that release 0.1 has archived, and that can be removed
    # The database. See `lua/modules/copies.lua` and `markers.lua`.
    "copied": "copied",  # the jobs that it has too, by the time from which their hot retention counts
    "moved": "moved:{}",  # hashes: a moved job's id -> its marker; the digest of its idempotency key -> its id
    "moved_counts": "moved-counts",  # hash: STATE or tenant:NAME -> how many jobs are only in the database
    "erasing": "erasing",  # the set of what erasures have yet to do: `file TENANT/SHA256` and `row BATCH NUMBER`
    # Telemetry
    "totals": "totals",  # hash: counts and sums by tool, since the ledger began
    "samples": "samples",  # the fleet's figures every few seconds, by time
    "unreported": "unreported",  # job ids by the time of a failure or review that nobody has reported yet
    # The rest
    "meta": "meta",  # hash: format, counters, the reaper's pulse, the archive's head
    "api_keys": "api-keys",  # hash: key id -> sealed record
    "celery": "celery:",  # the prefix of all that Celery keeps
    "wakeups": "celery:{}",  # per lane: a Celery queue
    # Channels
    "job_channel": "changed:{}",
    "worker_channel": "attention:{}",
    "scheduler_channel": "due",
}


class Keys:
    def __init__(self, app: str) -> None:
        self.prefix = f"jobseal:{app}:"

    def __call__(self, name: str, *parts: str) -> str:
        return self.prefix + TEMPLATES[name].format(*parts)
