"""Long, costly jobs on Celery and Redis.

What was accepted is what runs, it is never lost, and nothing with side effects is silently done twice.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobseal.app import App
    from jobseal.artifacts.artifact import Artifact
    from jobseal.artifacts.images import Image, Resize
    from jobseal.batches.handle import Batch
    from jobseal.batches.records import BatchInfo
    from jobseal.client import AsyncClient, Client
    from jobseal.commands.running import CommandResult
    from jobseal.errors import JobCancelled, JobFailed, JobsealError, NeedsReview
    from jobseal.jobs.handle import Job
    from jobseal.jobs.records import Event, JobInfo, ToolInfo
    from jobseal.running.context import Context
    from jobseal.signals import Aborted, Failed, Pending, Ready, Retry, ToolError, Unavailable
    from jobseal.snapshots.order import Snapshot
    from jobseal.tools.tool import Tool

__all__ = [
    "Aborted",
    "App",
    "Artifact",
    "AsyncClient",
    "Batch",
    "BatchInfo",
    "Client",
    "CommandResult",
    "Context",
    "Event",
    "Failed",
    "Image",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobInfo",
    "JobsealError",
    "NeedsReview",
    "Pending",
    "Ready",
    "Resize",
    "Retry",
    "Snapshot",
    "Tool",
    "ToolError",
    "ToolInfo",
    "Unavailable",
]

# Names load on first use, so that `jobseal --help` and the HTTP client do not pay for importing Redis.
_HOMES = {
    "app": ["App"],
    "artifacts.artifact": ["Artifact"],
    "artifacts.images": ["Image", "Resize"],
    "batches.handle": ["Batch"],
    "batches.records": ["BatchInfo"],
    "client": ["AsyncClient", "Client"],
    "commands.running": ["CommandResult"],
    "errors": ["JobCancelled", "JobFailed", "JobsealError", "NeedsReview"],
    "jobs.handle": ["Job"],
    "jobs.records": ["Event", "JobInfo", "ToolInfo"],
    "running.context": ["Context"],
    "signals": ["Aborted", "Failed", "Pending", "Ready", "Retry", "ToolError", "Unavailable"],
    "snapshots.order": ["Snapshot"],
    "tools.tool": ["Tool"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"jobseal.{home}"), name)
        raise AttributeError(f"module 'jobseal' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
