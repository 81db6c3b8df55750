"""How long the ledger's scripts hold Redis, by name.

SLOWLOG goes by the clock. So that it shows CPU time, Redis gets a real-time priority, where this process may grant one.
"""

import os
from collections import defaultdict
from contextlib import suppress
from importlib.resources import files

from redis import Redis

from jobseal.storage.ledger import scripts
from tests.harness.cluster import Cluster

THRESHOLD_MS = 0.5
ENTRIES = 20_000


class Slowlog:
    def __init__(self, cluster: Cluster) -> None:
        self.milliseconds: dict[str, list[float]] = defaultdict(list)
        self._redis = Redis.from_url(cluster.redis.url, protocol=2)  # not decoding: the log cuts through characters
        paths = files("jobseal.storage.ledger").joinpath("lua").iterdir()
        names = [path.name.removesuffix(".lua") for path in paths if path.name.endswith(".lua")]
        # Loaded ahead, every run is an EVALSHA, which the log identifies. It cuts an EVAL's source short.
        self._names = {self._redis.script_load(scripts.load(cluster.app.name, name).source): name for name in names}
        self._redis.config_set("slowlog-log-slower-than", round(THRESHOLD_MS * 1000))
        self._redis.config_set("slowlog-max-len", ENTRIES)
        self._redis.slowlog_reset()
        self.keeps_its_core = False
        with suppress(PermissionError):
            policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
            os.sched_setscheduler(self._redis.info("server")["process_id"], policy, os.sched_param(1))
            self.keeps_its_core = True

    def collect(self) -> None:
        """Empty the log, before it overflows and before Redis's memory is read."""
        with self._redis.pipeline() as both:
            entries, _ = both.execute_command("SLOWLOG", "GET", ENTRIES).slowlog_reset().execute()
        assert len(entries) < ENTRIES, "The slow log overflowed"
        for _, _, microseconds, (command, *arguments), *_ in entries:
            if command.upper() in (b"EVALSHA", b"EVAL"):
                self.milliseconds[self._names.get(arguments[0].decode(), "unknown")].append(microseconds / 1000)

    def longest_first(self) -> list[tuple[str, list[float]]]:
        return sorted(self.milliseconds.items(), key=lambda item: -max(item[1]))
