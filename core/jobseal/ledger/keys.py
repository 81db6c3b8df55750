"""Every Redis key and channel of an app, and so the map of what Redis holds.

Python asks a `Keys`; the scripts get the same table as `K`.
"""

import json

TEMPLATES = {
    # One job. Short fields and long ones are kept apart, so that Redis can pack the short ones.
    "job": "job:{}",  # hash: state, sealed terms, counters, lease
    "data": "data:{}",  # hash of opaque JSON: call, result, error, progress, checkpoint, pin, ref, output, files
    "events": "events:{}",  # list, oldest first
    "idempotency": "idempotency:{}:{}",  # tenant, digest of the key -> job id
    # What is to be done
    "ready": "ready:{}",  # per lane: job ids by priority, then age
    "heads": "heads",  # lanes with ready jobs, by their first job's place
    "scheduled": "scheduled",  # job ids by due time
    "last_starts": "last-starts",  # job ids by the time at which they are too late to start
    "steps": "steps:{}",  # per lane: generations by the time of their next step
    "fetches": "fetches:{}",  # the same, for output that expires: these go first, whatever the provider's state
    "suspects": "suspects:{}",  # the same, for those that were mid-step when a poller died
    "finished": "finished",  # job ids by end time, for retention
    "lanes": "lanes",  # hash: lane -> its parameter names
    "lane_jobs": "lane-jobs",  # hash: lane -> how many records refer to it
    # Listing: job ids in order of admission
    "all": "index",
    "by_state": "index:state:{}",
    "by_tool": "index:tool:{}",
    "by_tenant": "index:tenant:{}",
    # The fleet
    "workers": "workers",  # worker ids by the end of their lease
    "worker": "worker:{}",  # hash: what it offers
    "serves": "serves:{}",  # per worker: the set of its lanes
    "leases": "leases:{}",  # per worker: job id -> token
    "turns": "turns:{}",  # per worker: slot -> number of its latest claim
    "capacity": "capacity",  # hash: lane -> live slots that serve it
    # Providers
    "providers": "providers",  # the set of their names
    "provider": "provider:{}",  # hash: limits, pause, health, the probe, the next free request
    "in_flight": "in-flight:{}",  # per provider: the set of its running and generating jobs
    "handles": "handles:{}",  # per provider, a hash: digest of its id for a generation -> job id
    "revisits": "revisits",  # providers by the time when their held lanes may move again
    "lane_provider": "lane-provider",  # hash: lane -> provider
    # Files, each known as TENANT/SHA256
    "holds": "holds:{}",  # per job: the set of files that it takes or made
    "held": "held",  # hash: file -> how many jobs hold it
    "condemned": "condemned:{}",  # a file that is being deleted; expires
    # History
    "journal": "journal",  # refusals and operators' acts, numbered along with the jobs
    "refusals": "refusals",  # hash: actor -> how many were journalled this minute; expires
    "archive": "archive",  # BLOCK:SEGMENT by block: where the archive has the jobs with those numbers
    "archived": "archived",  # job ids that are in the archive, and can be removed
    # The rest
    "meta": "meta",  # hash: format, counters, the reaper's pulse, the archive's head
    "api_keys": "api-keys",  # hash: key id -> sealed record
    "celery": "celery:",  # the prefix of all that Celery keeps
    "wakeups": "celery:{}",  # per lane: a Celery queue
    # Channels
    "job_channel": "changed:{}",
    "worker_channel": "attention:{}",
}


class Keys:
    def __init__(self, app: str) -> None:
        self.prefix = f"jobseal:{app}:"

    def __call__(self, name: str, *parts: str) -> str:
        return self.prefix + TEMPLATES[name].format(*parts)

    def lua(self, name: str) -> str:
        """A Lua expression for one key: a string, or a function of its parts."""
        first, *rest = (self.prefix + TEMPLATES[name]).split("{}")
        if not rest:
            return json.dumps(first)
        names = "abcd"[: len(rest)]
        tail = "".join(f"..{n}..{json.dumps(text)}" if text else f"..{n}" for n, text in zip(names, rest, strict=True))
        return f"function({', '.join(names)}) return {json.dumps(first)}{tail} end"
