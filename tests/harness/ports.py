import itertools
import os

from jobseal_cli.local import children

# Below the range that the kernel gives to outgoing connections, which could take a killed server's port.
_candidates = itertools.cycle(range(10_000 + os.getpid() % 40 * 500, 10_500 + os.getpid() % 40 * 500))


def free_port():
    return next(port for port in _candidates if children.free_port(port) == port)
