"""What format 2 adds to a stored deployment."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from tests.harness.databases import in_redis, move
from tests.harness.waiting import reaches, until


def moved_jobs(cluster):
    tools = cluster.tools
    jobs = {
        "moved": tools.recite.options(idempotency_key="letter").submit("ann"),
        "moved workflow": tools.fulfil.submit("done", ""),
        "moved failure": tools.fulfil.submit("returned", "fail"),
        "cached": tools.quote.submit("tea"),
    }
    for name, job in jobs.items():
        reaches(job, "failed" if name == "moved failure" else "succeeded")
    until(lambda: move(cluster) or not in_redis(cluster))
    return jobs


def jobs_in_redis(cluster):
    tools = cluster.tools
    wanted = {
        "cache hit": (tools.quote.submit("tea"), "succeeded"),
        "streamed": (tools.recite.options(tags={"plan": "gold"}).submit("bob"), "succeeded"),
        "awaiting a signal": (tools.fulfil.submit("waiting", "wait"), "blocked"),
        "asleep": (tools.fulfil.submit("sleeping", "sleep"), "blocked"),
        "in a step": (tools.fulfil.submit("findable", "find"), "running"),
        "in a step without find": (tools.fulfil.submit("doubtful", "doubt"), "running"),
        **{f"packed {text}": (tools.lengths.submit(text=text), "running") for text in ("a", "bc")},
        **{f"sent {text}": (tools.Translate.submit(text=text), "generating") for text in ("on", "pot")},
        **{f"entry {n}": (tools.book.options(priority=n).submit("ann", n), "queued") for n in (1, 2, 3)},
        "unique": (tools.export.submit("ann"), "queued"),
        "overtaken": (tools.reindex.submit("ann", 1), None),
        "debounced": (tools.reindex.submit("ann", 2), None),
    }
    for job, state in wanted.values():
        state and reaches(job, state)
    jobs = {name: job for name, (job, _) in wanted.items()}
    for name, reason in {"awaiting a signal": "signal", "asleep": "timer"}.items():
        until(lambda name=name, reason=reason: jobs[name].info().waiting == reason)
    until(lambda: len(cluster.effects("took")) == 6 and cluster.effects("measuring") and cluster.effects("polled"))
    return jobs


def row_in_the_outbox(cluster):
    """Commits behind the session's back, as a process does that dies before it admits the job."""
    with Session(cluster.tools.shop) as session:
        session.execute(sa.delete(cluster.tools.outbox.table))  # SQLite's driver begins no transaction before a write
        job = cluster.tools.double.using(session).submit_on_commit(50)
        session.connection().connection.commit()
    return job.id
