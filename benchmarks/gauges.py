"""The CPU and memory of a service with all its processes, and of Redis."""

import time
from collections.abc import Sequence

from tests.harness.process import Process
from tests.harness.redis_server import RedisServer

MB = 1e6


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


def redis_cpu_seconds(redis: RedisServer) -> float:
    """Finer than the kernel's ticks. It leaves out the child that rewrites the log."""
    info = redis.client.info("cpu")
    return info["used_cpu_user"] + info["used_cpu_sys"]


def redis_bytes(redis: RedisServer) -> int:
    return redis.client.info("memory")["used_memory"]
