"""From what a tool returns to what the ledger stores, and back."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from jobseal import canonical, limits, scrub
from jobseal.artifacts.artifact import Artifact, Binding
from jobseal.errors import JobsealError, field_errors
from jobseal.jobs.records import JobInfo
from jobseal.ledger.attempts import Outcome
from jobseal.tools.codec import problems

if TYPE_CHECKING:
    from jobseal.deployment import Deployment
    from jobseal.running.context import Context
    from jobseal.tools.spec import Spec

LARGE_RESULT = "result.json"


def store(ctx: Context, spec: Spec, value: Any) -> Outcome:
    """Validate a result. Raises `invalid_result`."""
    try:
        data = scrub.data(spec.result.dump(spec.result.validate(value, Binding(ctx._store, fresh=True))))
        text = write(data)
        if text.count("[") + text.count("{") > limits.JSON_DEPTH:
            canonical.check_depth(data)
        if '"sha256"' in text:
            # Files that were passed through, and not saved, are the job's artifacts too.
            spec.result.restore(text, binding := Binding(ctx._store))
            for artifact in binding.found:
                ctx._list(artifact)
    except ValidationError as error:
        raise field_errors("invalid_result", "The result does not fit the return type", problems(error)) from None
    except JobsealError:
        raise
    except Exception as error:
        raise JobsealError("invalid_result", f"The result cannot be stored as JSON: {error}") from None
    if len(text) <= limits.INLINE_RESULT_BYTES:
        return Outcome("succeeded", value=text)
    artifact = ctx._attach(ctx._store.put(text.encode(), LARGE_RESULT))
    return Outcome("succeeded", value=artifact.model_dump_json(), artifact=artifact.name)


def load(deployment: Deployment, job: JobInfo) -> Any:
    """A job's result as the tool's return type, or as JSON if this process lacks that version of the tool."""
    binding = Binding(deployment.store(job.tenant))
    if job.result_artifact:
        text = binding.store.bind(job.artifact(job.result_artifact).reference()).read().decode()
    else:
        text = canonical.plain(job.result)
    spec = deployment.spec_for(job.tool, job.version, dry_run=job.dry_run)
    try:
        return spec.result.restore(text, binding) if spec else json.loads(text)
    except ValidationError as error:
        refusal = field_errors("invalid_result", "The stored result does not fit today's return type", problems(error))
        refusal.next = "`job.info().result` has it as JSON."
        raise refusal from None


def inline(deployment: Deployment, job: JobInfo) -> JobInfo:
    """Put a large result where a small one would be."""
    if job.result_artifact:
        job.result = json.loads(deployment.store(job.tenant).bind(job.artifact(job.result_artifact).reference()).read())
    return job


def write(data: Any) -> str:
    """JSON text. A costly result is not thrown away over a number that JSON lacks: that becomes a string."""
    try:
        text = canonical.plain(data)
    except ValueError:
        text = canonical.plain(json.loads(json.dumps(data), parse_constant=str))
    if "\\ud" in text:  # a lone surrogate could be stored, but never served
        json.dumps(data, ensure_ascii=False).encode()
    return text


def jsonable(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=False, bytes_mode="base64", inf_nan_mode="strings")


def listing(artifact: Artifact, attempt: int, **origin: Any) -> str:
    return canonical.plain(artifact.model_dump(include=set(Artifact.model_fields)) | {"attempt": attempt} | origin)
