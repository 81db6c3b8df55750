import os
import signal
import subprocess
from contextlib import suppress
from functools import partial

import psutil

from jobseal.base.parentage import die_with_parent


class Process:
    """A program that a test started, with its output in a file."""

    def __init__(self, command, log, env=None, cwd=None):
        self.command, self.log, self.env, self.cwd = command, log, env, cwd
        self._frozen = []
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command,
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=partial(die_with_parent, os.getpid()),
            )

    @property
    def pid(self):
        return self.popen.pid

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        with suppress(psutil.Error):
            if self.alive:
                return [main := psutil.Process(self.pid), *main.children(recursive=True)]
        return []

    def slots(self):
        """A worker's pool processes: forks of the main process or spawned by billiard, unlike its orphan reaper."""
        main, *_ = self.family() or [None]
        with suppress(psutil.Error):
            commands = {child: child.cmdline() for child in main.children()} if main else {}
            return [child for child, line in commands.items() if line == main.cmdline() or "spawn_main" in str(line)]
        return []

    def freeze(self):
        self._frozen = self.family()
        _signal(self._frozen, signal.SIGSTOP)

    def thaw(self):
        _signal(self._frozen, signal.SIGCONT)
        self._frozen = []

    def terminate(self):
        self.popen.terminate()

    def wait(self, timeout=30):
        return self.popen.wait(timeout)

    def kill(self):
        """SIGKILL to the main process alone: cleaning up after that is the product's job."""
        if self.alive:
            os.kill(self.pid, signal.SIGKILL)
        self.popen.wait()
        self.thaw()

    def kill_family(self):
        """For other people's servers, which may not clean up after themselves."""
        _signal(self.family(), signal.SIGKILL)
        self.popen.wait()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
