"""The outcomes that one event loop has at the same time share their scripts."""

import asyncio
from unittest.mock import patch

from redis import ResponseError

from jobseal.base import limits
from jobseal.storage.ledger import attempts, fleet
from jobseal.storage.ledger.attempts import Finished, Outcome
from jobseal_worker.finisher import Finisher


def test_outcomes_share_scripts_and_a_damaged_job_costs_no_other_its_own(cluster):
    count, run = limits.SLICE_JOBS + 3, cluster.ledger.run
    every = [cluster.tools.add.submit(number) for number in range(count)]
    run(fleet.heartbeat("w", fleet.Offer("tool", 1, [cluster.tools.add._spec.lane]), {}, 3600))
    claims = [run(attempts.claim("w", f"s.{number + 1}")) for number in range(count)]
    ended = [Finished(*claim.held, Outcome("succeeded", value=str(number))) for number, claim in enumerate(claims)]
    ended.insert(-1, Finished("damaged", "s.99", Outcome("succeeded", value="0")))
    cluster.redis.client.set(damaged := cluster.ledger.keys("job", "damaged"), "not a hash")

    async def finish_all():
        return await asyncio.gather(*map(Finisher(cluster.ledger).finish, ended), return_exceptions=True)

    with patch.object(attempts, "finish_many", wraps=attempts.finish_many) as sent:
        replies = asyncio.run(finish_all())
    cluster.redis.client.delete(damaged)

    own = [call.args[0] for call in sent.call_args_list if any(each in ended for each in call.args[0])]
    assert list(map(len, own)) == [limits.SLICE_JOBS, 4, 1, 1, 1, 1]
    assert all(reply is True for reply in replies[: limits.SLICE_JOBS])
    assert isinstance(replies[-2], ResponseError)
    assert [job.info().result for job in every] == list(range(count))
