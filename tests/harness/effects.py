"""A log that tools write outside Redis, so that tests judge by what happened and not by what was recorded."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


def folder():
    return Path(os.environ["TEST_FOLDER"])


def record(what, key, **more):
    line = json.dumps({"what": what, "key": key, "pid": os.getpid(), "at": time.monotonic(), **more}) + "\n"
    descriptor = os.open(folder() / "effects.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)


def is_open(gate):
    return (folder() / f"gate-{gate}").exists()


def wait_at(gate, sleep=time.sleep):
    while not is_open(gate):
        sleep(0.01)


class Effects:
    """The test's side."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, what=None, key=None):
        path = self.folder / "effects.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        entries = (SimpleNamespace(**json.loads(line)) for line in lines)
        return [entry for entry in entries if what in (None, entry.what) and key in (None, entry.key)]

    def story(self, key):
        return [entry.what for entry in self(key=key)]

    def open(self, gate):
        (self.folder / f"gate-{gate}").touch()
