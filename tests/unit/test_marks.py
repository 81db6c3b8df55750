"""The marks outside Redis, in a real folder."""

import threading
from pathlib import Path

import pytest

from jobseal.storage.blobs.backends import Folder
from jobseal.storage.ledger import marks
from tests.harness.waiting import until


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It stands for one on a network."""
    monkeypatch.setattr(Folder, "is_on_a_disk", lambda self: False)
    return Folder(tmp_path)


def leave(own, number):
    own.leave("ab", number, sync=False).result(30)


def numbers(folder):
    return sorted(int(name.rpartition("-")[2]) for name in folder.names(marks.FOLDER))


def test_each_process_keeps_one_mark_even_if_another_has_removed_its_last(folder):
    first, second = (marks.Marks(lambda: folder, "here") for _ in range(2))
    leave(first, 1)
    leave(first, 2)
    assert numbers(folder) == [2]
    assert second.read("ab").own == 2
    leave(second, 4)
    assert numbers(folder) == [4]
    leave(first, 3)
    assert numbers(folder) == [3, 4]
    assert first.read("ab").own == 4
    leave(first, 5)
    assert numbers(folder) == [5]


def test_a_disk_is_written_to_at_once_and_its_failure_holds_up_no_job(folder, monkeypatch, caplog):
    monkeypatch.setattr(Folder, "is_on_a_disk", lambda self: True)
    own = marks.Marks(lambda: folder, "here")
    leave(own, 1)
    assert own.leave("ab", 2, sync=False) is None
    assert numbers(folder) == [2]
    (folder.root / marks.FOLDER).rename(folder.root / "moved")
    (folder.root / marks.FOLDER).touch()
    assert own.leave("ab", 3, sync=False) is None
    assert "was not written" in caplog.text


def test_only_a_folder_on_a_block_device_counts_as_on_a_disk():
    assert not Folder(Path("/proc")).is_on_a_disk()


def test_marks_are_written_again_after_the_idle_thread_has_ended(folder, monkeypatch):
    monkeypatch.setattr(marks, "_IDLE_SECONDS", 0.0001)
    own, before = marks.Marks(lambda: folder, "here"), set(threading.enumerate())
    for number in range(1, 200):
        leave(own, number)
        assert numbers(folder) == [number]
    until(lambda: not [thread for thread in set(threading.enumerate()) - before if thread.name == marks.THREAD])
    leave(own, 200)
    assert numbers(folder) == [200]


def test_starts_during_a_slow_write_share_the_next_mark_and_stop_waiting_for_a_store_that_hangs(folder, monkeypatch):
    writing, answers = threading.Event(), threading.Event()

    def store():
        writing.set()
        answers.wait(30)
        return folder

    monkeypatch.setattr(marks, "PATIENCE", 60)
    own = marks.Marks(store, "here")
    own.leave("ab", 1, sync=True)
    assert writing.wait(30)
    shared = own.leave("ab", 3, sync=True)
    assert own.leave("ab", 2, sync=True) is shared and not shared.done()
    monkeypatch.setattr(marks, "PATIENCE", 0)
    assert own.leave("ab", 4, sync=True) is None
    answers.set()
    shared.result(30)
    assert numbers(folder) == [4]
