"""Which jobs a bulk request is about."""

from collections.abc import Callable
from typing import Any

from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import JobInfo
from jobseal.services.jobs import bulk
from jobseal.storage.ledger import Operation
from jobseal_api.auth import Caller
from jobseal_api.bodies import BulkChoice


async def act_on(
    caller: Caller,
    body: BulkChoice,
    act: Callable[[str], Operation[bulk.Done]],
    fits: Callable[[JobInfo], bool] = lambda job: True,
    **filters: Any,
) -> BulkOutcome:
    """Act on the jobs that the body names, or else on those of one page that match it and `filters`, and that fit."""
    ids, cursor = body.ids, None
    if ids is None:
        where = caller.narrow(body).model_copy(update=filters)
        found, cursor = await caller.run(bulk.matching(where, body.cursor, caller.actor))
        ids = [job.id for job in found if fits(job)]
    return await caller.run(bulk.each(ids, caller.actor, act, cursor))
