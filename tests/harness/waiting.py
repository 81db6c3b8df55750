import time

from jobseal import JobsealError


def until(condition, timeout=30, what=None):
    """Poll until the condition gives something true, and return that."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > end:
            raise AssertionError(f"Waited {timeout} s for {what or _where(condition)}")
        time.sleep(0.01)
    return value


def reaches(job, state, timeout=30):
    """The job's record once it is in that state. Fails early if it ends in another."""

    def arrived():
        info = job.info()
        assert info.state == state or not info.finished_at, f"The job ended {info.state}, not {state}: {info.error}"
        return info if info.state == state else None

    return until(arrived, timeout, f"the state {state}")


def ended(jobs):
    until(lambda: all(job.info().settled for job in jobs))
    return [job.info() for job in jobs]


def exists(job):
    try:
        return bool(job.info())
    except JobsealError as error:
        assert error.code == "job_not_found"
        return False


def _where(condition):
    code = getattr(condition, "__code__", None)
    return f"the condition at {code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
