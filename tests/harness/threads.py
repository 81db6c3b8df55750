"""jobseal's services in threads of the test's process.

They run the product's own slots, supervisor, duties and API. Only what takes a process is left out: Celery's pool,
signals, killing a slot and cleaning up after a job. A test that comes to need one of those fails, and says so.
"""

import signal
import threading
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from unittest.mock import patch

import redis
import uvicorn

from jobseal.base.probes import Vitals
from jobseal.executor import attempt
from jobseal.model.responses import Aborted
from jobseal_api import service as api
from jobseal_scheduler import service as scheduler
from jobseal_worker import supervisor
from jobseal_worker.lanes import Lanes
from jobseal_worker.poller import Poller
from jobseal_worker.runner import Runner
from jobseal_worker.slot import Worker
from jobseal_worker.slot_state import SlotState, Status
from jobseal_worker.watchdog import Watchdog, _Watched
from tests.harness import effects
from tests.harness.ports import free_port
from tests.harness.waiting import until


class NeedsProcesses(AssertionError):
    def __init__(self, what):
        super().__init__(f"{what} takes a separate process. Mark the test with `@pytest.mark.processes`.")


class Service:
    """`errors` has whatever ended one of its threads."""

    def __init__(self, folder):
        self.folder = folder
        self.errors = []
        self.stopping = threading.Event()
        self._threads = []

    def thread(self, target, *args):
        def run():
            effects.FOLDER.set(self.folder)
            try:
                target(*args)
            except BaseException as error:
                self.errors.append(error)
                raise

        self._threads.append(thread := threading.Thread(target=run, daemon=True))
        thread.start()

    def stop(self):
        self.stopping.set()

    def join(self):
        for thread in self._threads:
            thread.join(30)
            assert not thread.is_alive(), f"{type(self).__name__} did not stop"


class Api(Service):
    def __init__(self, app, folder):
        super().__init__(folder)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        config = uvicorn.Config(
            api.build(app), port=port, log_config=None, access_log=False, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self.thread(self._server.run)
        until(lambda: self._server.started or self.errors, what="the API to start")

    def stop(self):
        self._server.should_exit = True


class Scheduler(Service):
    def __init__(self, app, folder):
        super().__init__(folder)
        handlers, self._vitals = {}, Vitals()
        with patch.object(scheduler, "signal", SimpleNamespace(**vars(signal) | {"signal": handlers.__setitem__})):
            self.thread(scheduler.run, app.deployment, self._vitals)
            until(lambda: {signal.SIGTERM, signal.SIGINT} <= handlers.keys() or self.errors)
        self._terminate = handlers[signal.SIGTERM]

    def stop(self):
        self._terminate(signal.SIGTERM, None)

    def join(self):
        """It may rest for a second before it notices, and it starts no duty after that."""


class Pool(Service):
    """A worker or a poller. It stands where Celery's pool does, and hands each wake-up to a free slot."""

    def __init__(self, app, folder, options):
        super().__init__(folder)
        self._worker = worker = Worker(app, options, folder / f"slots-{id(self)}", f"{options.service}@threads")
        (states := worker.folder / "states").mkdir(parents=True)  # out of the sight of whatever kills a slot's process
        kind, size = (_Runner, options.concurrency) if options.kind == "tool" else (_Poller, 1)
        self._slots = [kind(worker, _State.create(states)) for _ in range(size)]
        self._lanes = (lanes := Lanes(worker)).names
        self._redis = redis.Redis(connection_pool=app.deployment.ledger.subscribers)
        self._watchdog = None
        with patch.object(supervisor, "Watchdog", self._watch), patch.object(supervisor.orphan_reaper, "start"):
            self._supervisor = supervisor.Supervisor(worker, lanes, self, lambda: size, Vitals())
        for slot in self._slots:
            self.thread(self._serve, slot)

    @property
    def id(self):
        return self._worker.id

    def follow(self, lanes):
        self._lanes = lanes

    def run_once(self):
        self.stopping.wait(3600)

    def stop(self):
        super().stop()
        self._supervisor.drain(at_once=True)

    def join(self):
        super().join()
        self._watchdog.forget_slots()
        self._supervisor.stop()

    def _watch(self, worker, notify):
        self._watchdog = _Watchdog(worker, notify, self._slots, self.errors)
        return self._watchdog

    def _serve(self, slot):
        keys = self._worker.app.deployment.ledger.keys
        while not self.stopping.is_set():
            if not (wakeups := [keys("wakeups", lane) for lane in self._lanes]):
                self.stopping.wait(0.1)
            elif self._redis.brpop(wakeups, 0.1):
                slot.serve()
                slot.publish(Status(oldest_seq=slot.seq + 1, seq=slot.status.seq))
        slot.runtime.close()


class _State(SlotState):
    def __init__(self, *args):
        super().__init__(*args)
        self._lock = threading.Lock()  # a record lock keeps out other processes only

    def begin(self, status):
        with self._lock:
            return super().begin(status)

    @contextmanager
    def locked_status(self):
        with self._lock, super().locked_status() as status:
            yield status

    @property
    def pid(self):
        """It is the test's own, so nothing may signal or kill it."""
        raise NeedsProcesses("Signalling, measuring or killing a slot")

    @pid.setter
    def pid(self, value):
        pass

    def is_dead(self):
        return False  # a process can always take its own lock, which is how a supervisor would tell


class _Untouched:
    """The threads, the folder and the environment are the test's too, so a slot neither restores nor counts them."""

    def restore(self):
        pass

    def find(self):
        return []

    restore_folder = restore
    allowing_new = keeping_changes = staticmethod(nullcontext)


class _InThread:
    def __init__(self, worker, state):
        with patch.object(signal, "signal"):
            super().__init__(worker, state)
        self.process_state = self.leaks = _Untouched()

    def exit(self):
        raise NeedsProcesses("Replacing a slot")


class _Caller(attempt.Caller):
    """A job that had its process to itself would take the test's and the API's waits for its own."""

    def __init__(self, *args, alone):
        super().__init__(*args, alone=alone and not effects.FOLDER.get())


class _Runner(_InThread, Runner):
    def __init__(self, worker, state):
        attempt.Caller = _Caller  # it differs only in a service's threads
        super().__init__(worker, state)


class _Poller(_InThread, Poller):
    pass


class _Watchdog(Watchdog):
    def __init__(self, worker, notify, slots, errors):
        super().__init__(worker, notify)
        self._threaded = {slot.state.id: slot for slot in slots}
        self._slots = {slot.state.id: _Watched(slot.state) for slot in slots}
        self._errors = errors

    def forget_slots(self):
        with self._lock:
            for slot in self._slots.values():
                slot.state.remove()
            self._slots.clear()

    def _signal(self, slot, request):
        slot.state.request_abort(request)
        with suppress(Aborted):  # a signal would raise this inside the tool, which now has to notice by itself
            self._threaded[slot.state.id].on_abort_signal()

    def _kill(self, slot, verdict):
        slot.verdict = verdict
        self._errors.append(NeedsProcesses(f"Killing a slot ({verdict.message})"))
