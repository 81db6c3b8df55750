"""Child processes that are restarted if they die, and that do not outlive their parent."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import IO, Protocol

from jobseal.base.parentage import die_with_parent
from jobseal_cli import output

RESTART_AFTER = 2.0


class Process(Protocol):
    """What a `Popen` and a `Fork` have in common."""

    pid: int

    def poll(self) -> int | None: ...
    def wait(self) -> int | None: ...
    def send_signal(self, number: int, /) -> None: ...


def program(
    command: list[str], environment: dict[str, str], log: IO[bytes] | None = None, keep: Collection[int] = ()
) -> Callable[[], Process]:
    """A function that starts the command. `keep` are the descriptors that it inherits."""
    # A session of its own: Ctrl-C must reach only the parent, which stops the children in order.
    return lambda: subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=tuple(keep),
        start_new_session=True,
        preexec_fn=partial(die_with_parent, os.getpid()),
    )


class Child:
    def __init__(self, name: str, launch: Callable[[], Process]) -> None:
        self.name = name
        self._launch = launch
        self._start()

    def _start(self) -> None:
        self.process = self._launch()
        self._started = time.monotonic()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def revive(self) -> None:
        if not self.alive and time.monotonic() > self._started + RESTART_AFTER:
            output.say(f"The {self.name} exited with status {self.process.poll()}. Restarting it.", "yellow")
            self._start()

    def kill(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.send_signal(signal.SIGKILL)  # a fork that has just begun has no group of its own yet
        self.process.wait()


def stop(children: Iterable[Child], patience: float, workers: Collection[Child] = (), drain: float = 0) -> None:
    """Send SIGTERM, then SIGKILL after `patience` seconds or when Ctrl-C is pressed again.

    Those that are `workers` are told to stop their jobs after `drain` seconds.
    """
    children, began = list(children), time.monotonic()
    try:
        for told, number, until in ((children, signal.SIGTERM, drain), (workers, signal.SIGQUIT, patience)):
            for child in told:
                child.process.send_signal(number)
            while any(child.alive for child in children) and time.monotonic() < began + until:
                time.sleep(0.02)
    except KeyboardInterrupt:
        pass
    finally:
        for child in children:
            child.kill()


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
