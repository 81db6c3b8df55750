"""A small process that outlives a killed worker just long enough to end its slots' families.

python -m jobseal_worker.guardian WORKER_PID FOLDER
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from jobseal_worker import board, processes


def start(folder: Path) -> subprocess.Popen[bytes]:
    """In a session of its own, so that a signal to the worker's process group passes it by."""
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(folder)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)


def clear(folder: Path) -> None:
    for path in folder.glob(f"*{board.SUFFIX}"):
        slot = board.Board(path)
        if not slot.is_dead():
            processes.kill_family(slot.pid)
        for _ in range(20):
            if processes.sweep(slot.pid, slot.id):
                break
            time.sleep(0.01)
    shutil.rmtree(folder, ignore_errors=True)


def main(worker: int, folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager may send it to all, and the worker drains
    with suppress(AttributeError, OSError):  # only Linux has it
        ended = os.pidfd_open(worker)
        if os.getppid() == worker:  # or the number may be another process's by now
            select.select([ended], [], [])
    while os.getppid() == worker:
        time.sleep(0.1)
    clear(folder)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
