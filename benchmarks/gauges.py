"""The CPU and memory of a service with all its processes, and of Redis."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jobseal.storage.ledger.keys import TEMPLATES
from tests.harness.process import Process
from tests.harness.redis_server import RedisServer

MB = 1e6
_ANONYMOUS = re.compile(r"^(?:Pss_Anon|SwapPss): +(\d+) kB", re.MULTILINE)
_LENGTHS = {"hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}


def cpu_seconds(service: Process) -> float:
    assert service.alive, service.output
    times = [process.cpu_times() for process in service.family()]
    return sum(each.user + each.system + each.children_user + each.children_system for each in times)


def cpu_percents(services: Sequence[Process], seconds: float) -> list[float]:
    """The share of one core that each takes over the next so many seconds."""
    start, before = time.monotonic(), [cpu_seconds(service) for service in services]
    time.sleep(seconds)
    spent = [cpu_seconds(service) - earlier for service, earlier in zip(services, before, strict=True)]
    return [100 * each / (time.monotonic() - start) for each in spent]


def megabytes(service: Process) -> float:
    """PSS, which counts a page that forks share only once. Outside Linux there is none, and RSS stands in."""
    assert service.alive, service.output
    sizes = [process.memory_full_info() for process in service.family()]
    return sum(getattr(size, "pss", size.rss) for size in sizes) / MB


def heap_megabytes(service: Process) -> float:
    """Linux's PSS without the libraries' pages, whose share changes whenever another program starts or ends."""
    assert service.alive, service.output
    texts = [Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in service.family()]
    return sum(int(kilobytes) for text in texts for kilobytes in _ANONYMOUS.findall(text)) * 1024 / MB


def redis_cpu_seconds(redis: RedisServer) -> float:
    """Finer than the kernel's ticks. It leaves out the child that rewrites the log."""
    info = redis.client.info("cpu")
    return info["used_cpu_user"] + info["used_cpu_sys"]


def redis_bytes(redis: RedisServer) -> int:
    return redis.client.info("memory")["used_memory"]


def redis_entries(redis: RedisServer, prefix: str) -> Counter[str]:
    """How many strings, fields and members Redis holds, by the kind of their key."""
    keys = list(set(redis.client.scan_iter(count=1000)))
    with redis.client.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.type(key)
        for key, type in zip(keys, pipeline.execute(), strict=True):
            pipeline.execute_command(_LENGTHS.get(type, "EXISTS"), key)
        lengths = pipeline.execute()
    stems = {template.partition("{")[0] for template in TEMPLATES.values()}
    longest_first = re.compile("|".join(sorted(stems, key=len, reverse=True)))
    entries: Counter[str] = Counter()
    for key, length in zip(keys, lengths, strict=True):
        stem = longest_first.match(key.removeprefix(prefix))
        entries[stem[0].rstrip(":") if stem else "others"] += length
    return entries
