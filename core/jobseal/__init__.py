"""Long, costly jobs on Celery and Redis.

What was accepted is what runs, it is never lost, and nothing with side effects is silently done twice.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobseal.app import App
    from jobseal.base.errors import JobsealError
    from jobseal.client import AsyncClient, Client
    from jobseal.executor.commands.running import CommandResult
    from jobseal.executor.context import Context
    from jobseal.model.artifact import Artifact
    from jobseal.model.batches import BatchInfo
    from jobseal.model.failures import JobCancelled, JobFailed, NeedsReview
    from jobseal.model.jobs import Event, JobInfo
    from jobseal.model.merging import Debounce
    from jobseal.model.packs import Answers, Later, Request, Requests
    from jobseal.model.responses import (
        Aborted,
        Failed,
        Pending,
        Ready,
        Retry,
        SignalTimeout,
        StepFailed,
        ToolError,
        Unavailable,
    )
    from jobseal.model.snapshot import Snapshot
    from jobseal.model.steps import Step
    from jobseal.model.streams import Chunk
    from jobseal.model.tools import ToolInfo
    from jobseal.services.batches.handle import Batch
    from jobseal.services.jobs.handle import Job
    from jobseal.storage.blobs.images import Image, Resize
    from jobseal.tool import Tool

__all__ = [
    "Aborted",
    "Answers",
    "App",
    "Artifact",
    "AsyncClient",
    "Batch",
    "BatchInfo",
    "Chunk",
    "Client",
    "CommandResult",
    "Context",
    "Debounce",
    "Event",
    "Failed",
    "Image",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobInfo",
    "JobsealError",
    "Later",
    "NeedsReview",
    "Pending",
    "Ready",
    "Request",
    "Requests",
    "Resize",
    "Retry",
    "SignalTimeout",
    "Snapshot",
    "Step",
    "StepFailed",
    "Tool",
    "ToolError",
    "ToolInfo",
    "Unavailable",
]

# Names load on first use, so that `jobseal --help` and the HTTP client do not pay for importing Redis.
_HOMES = {
    "app": ["App"],
    "model.artifact": ["Artifact"],
    "storage.blobs.images": ["Image", "Resize"],
    "services.batches.handle": ["Batch"],
    "model.batches": ["BatchInfo"],
    "client": ["AsyncClient", "Client"],
    "executor.commands.running": ["CommandResult"],
    "base.errors": ["JobsealError"],
    "model.failures": ["JobCancelled", "JobFailed", "NeedsReview"],
    "services.jobs.handle": ["Job"],
    "model.jobs": ["Event", "JobInfo"],
    "model.tools": ["ToolInfo"],
    "executor.context": ["Context"],
    "model.responses": [
        "Aborted",
        "Failed",
        "Pending",
        "Ready",
        "Retry",
        "SignalTimeout",
        "StepFailed",
        "ToolError",
        "Unavailable",
    ],
    "model.merging": ["Debounce"],
    "model.steps": ["Step"],
    "model.packs": ["Answers", "Later", "Request", "Requests"],
    "model.snapshot": ["Snapshot"],
    "model.streams": ["Chunk"],
    "tool": ["Tool"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"jobseal.{home}"), name)
        raise AttributeError(f"module 'jobseal' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
