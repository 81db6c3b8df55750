"""A fresh Redis for each measurement, and the end of every process that was started on it."""

import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.harness.cluster import Cluster
from tests.harness.redis_server import RedisServer


class _Tidy(Cluster):
    def environment(self, **more: object) -> dict[str, str]:
        """A process that is killed leaves its temporary files, so they go in the folder that is removed."""
        return super().environment(TMPDIR=self.folder, **more)


@contextmanager
def fresh(app: str = "noop_jobseal", *, fsync: str = "always", **settings: object) -> Iterator[Cluster]:
    """With `always` every system waits for the disk, and jobseal has its defaults. With `everysec` none waits."""
    if fsync != "always":
        settings["durability"] = "relaxed"
    with tempfile.TemporaryDirectory(prefix="jobseal-bench-") as name:
        redis = RedisServer(Path(name, "redis"), appendfsync=fsync)
        processes = []
        try:
            cluster = _Tidy(Path(name), f"benchmarks.{app}", redis, **settings)
            processes = cluster.processes
            gc.collect()  # or this measurement would pay for the last one's garbage
            yield cluster
        except Exception as error:
            for process in processes:
                error.add_note(f"--- {process.log.name}\n{process.output[-1500:]}")
            raise
        finally:
            for process in [*processes, redis]:
                process.kill_family()


def wait_for(condition: Callable[[], object], what: str, timeout: float = 300) -> None:
    """It asks seldom, so as not to take the cores from what is being measured."""
    end = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < end, f"Waited {timeout:.0f} s for {what}"
        time.sleep(0.1)


def count(cluster: Cluster, state: str) -> int:
    """How many of jobseal's jobs are in that state, by one cheap command."""
    return cluster.redis.client.zcard(cluster.ledger.keys("by_state", state))
