"""Writes jobs into Flower's state. It runs on Flower's loop, as Celery's own events do."""

import json
from datetime import datetime
from typing import Any

from jobseal.model.jobs import JobInfo
from jobseal_worker import states
from jobseal_worker.slot import NODE_CHARS

RESULT_CHARS = 1024
_EVENTS = {"SUCCESS": "succeeded", "FAILURE": "failed", "REVOKED": "revoked", "RETRY": "retried"}


def show(state: Any, found: dict[str, JobInfo | None]) -> None:
    """`state` is Flower's EventsState."""
    nodes = {name[:NODE_CHARS]: name for name in state.workers}
    for id, job in found.items():
        if job:
            _show(state, job, job.worker and nodes.get(job.worker, job.worker))
        elif id in state.tasks and not state.tasks[id].ready:  # it ended unseen, and its retention has too
            del state.tasks[id]
            state.search_engine.remove(id)


def _show(state: Any, job: JobInfo, node: str | None) -> None:
    fields, known = _fields(job), state.tasks.data.get(job.id)
    before = known and known.state
    # Events make the task and keep the workers' counts. Celery's rules for their order do not fit a job, which
    # can go back to waiting, so its fields are then set outright.
    events = ["sent"] if known is None else []
    if node and not (known and known.worker and known.worker.hostname == node):
        events += ["received", "started"]
    if node and fields["state"] != before and fields["state"] in _EVENTS:
        events.append(_EVENTS[fields["state"]])
    oldest = next(iter(state.tasks.data.values()), None)
    for event in events:
        about = {"uuid": job.id, "name": fields["name"], "parent_id": job.parent, "hostname": node or "jobseal"}
        about |= {"type": f"task-{event}", "timestamp": fields["timestamp"], "local_received": None, "clock": 0}
        state.event(about | ({"runtime": fields["runtime"]} if event == "succeeded" else {}))
    if oldest and oldest.uuid not in state.tasks.data:
        # This field makes a cycle, so dropped tasks would pile up until Python's next full collection.
        vars(oldest)["_serializer_handlers"] = {}
    task = state.tasks.data[job.id]
    vars(task).update(fields)
    state.search_engine.upsert(task)


def _fields(job: JobInfo) -> dict[str, Any]:
    state, ended = states.of(job, "RECEIVED"), _seconds(job.finished_at)
    return {
        "name": job.tool,
        "state": state,
        "args": "[]",
        "kwargs": states.redacted(job),
        "result": _result(job),
        "exception": job.error and f"{job.error.code}: {job.error.message}",
        "traceback": job.error and job.error.traceback,
        "retries": max(0, job.attempt - 1),
        "routing_key": job.queue,
        "parent_id": job.parent,
        "client": None,
        "sent": None,
        "retried": None,
        "eta": job.due_at and job.due_at.isoformat(),
        "expires": job.start_by and job.start_by.isoformat(),
        "received": _seconds(job.created_at),
        "started": _seconds(job.started_at),
        "runtime": (job.finished_at - job.started_at).total_seconds() if job.finished_at and job.started_at else None,
        "timestamp": _seconds(job.finished_at or job.started_at or job.created_at),
        **{_EVENTS[final]: ended if state == final else None for final in ("SUCCESS", "FAILURE", "REVOKED")},
    }


def _result(job: JobInfo) -> str:
    """Flower has no field for progress, so an unfinished job says here how it stands."""
    if job.state == "succeeded":
        text = json.dumps(job.masked_result(), ensure_ascii=False)
        return text if len(text) <= RESULT_CHARS else f"{text[:RESULT_CHARS]}…"
    if job.settled:
        return job.error.message if job.error else ""
    progress = job.progress if job.state in ("running", "generating") else None
    parts = [
        progress and progress.fraction is not None and f"{progress.fraction:.0%}",
        (progress and progress.message) or (job.generation and job.generation.phase) or job.state,
        job.waiting and f"({job.waiting})",
        job.cancel_requested and "(cancelling)",
    ]
    return " ".join(part for part in parts if isinstance(part, str))


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
