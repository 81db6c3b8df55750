import importlib.util
import os
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import httpx

from jobseal import Client
from jobseal.services import access
from jobseal.storage.ledger import fleet
from tests.harness.effects import Effects
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.redis_server import RedisServer, program
from tests.harness.waiting import until

ROOT = Path(__file__).parents[2]
SECRET = "a-secret-for-tests-only"
JOBSEAL = [sys.executable, "-m", "jobseal_cli"]


def clean_environment():
    # The tests start hundreds of processes, which should not each compile the source again.
    unwanted = ("JOBSEAL_", "FLOWER_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


def search_path():
    """A PATH that has `jobseal` and Redis's programs."""
    return os.pathsep.join([str(Path(sys.executable).parent), str(Path(program()).parent), os.environ["PATH"]])


def answering(process, url, timeout=30):
    def answers():
        assert process.alive, process.output
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    until(answers, timeout, what=f"{url} to answer")


class Cluster:
    """A Redis, and whichever services a test starts on it. Every setting is the default unless it is given."""

    def __init__(self, folder, module="tests.apps.everyday", redis=None, **settings):
        self.folder = folder
        self.redis = redis or RedisServer(folder / "redis")
        self.settings = {"redis_url": self.redis.url, "secret": SECRET, "artifacts": folder / "artifacts"} | settings
        self.module = module
        self.effects = Effects(folder)
        self.processes = []
        self.tools = self.load(module)
        self.app = self.tools.app
        self.deployment = self.app.deployment
        self.ledger = self.deployment.ledger

    def load(self, module, **settings):
        """A private copy of an app's module, bound to this cluster."""
        spec = importlib.util.spec_from_file_location(
            f"app_{uuid.uuid4().hex}", importlib.util.find_spec(module).origin
        )
        sys.modules[spec.name] = tools = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(tools)
        tools.app.deployment.keywords.update(self.settings | settings)
        return tools

    def environment(self, **more):
        own = {f"JOBSEAL_{name.upper()}": str(value) for name, value in self.settings.items()}
        own |= {"JOBSEAL_APP": f"{self.module}:app", "TEST_FOLDER": str(self.folder), "PYTHONPATH": str(ROOT)}
        return clean_environment() | own | {name: str(value) for name, value in more.items()}

    def spawn(self, service, *options, program=JOBSEAL, **env):
        log = self.folder / f"{service}-{len(self.processes)}.log"
        process = Process([*program, service, *map(str, options)], log, self.environment(**env), self.folder)
        self.processes.append(process)
        return process

    def start(self, service, *options, **env):
        """Start a worker, poller or scheduler, and wait until the ledger has heard from it."""
        process = self.spawn(service, *options, **env)
        until(lambda: self.has_joined(process), what=f"the {service} to start")
        return process

    def serve(self, *services, **env):
        """Start several at once, each given as its name and options, and then the API."""
        started = [self.spawn(*service, **env) for service in services]
        self.api()
        for process in started:
            until(lambda process=process: self.has_joined(process))

    def has_joined(self, process):
        assert process.alive, process.output
        if "scheduler" in process.command:
            return "Ready" in process.output
        return any(member.about["pid"] == process.pid for member in self.overview().members)

    def worker(self, *options, slots=2, **env):
        return self.start("worker", "--concurrency", slots, *options, **env)

    def api(self, *options, **env):
        port = free_port()
        process = self.spawn("api", "--port", port, *options, **env)
        process.url = self.url = f"http://127.0.0.1:{port}"
        answering(process, f"{process.url}/healthz")
        return process

    @property
    def celery(self):
        """A `program` for `spawn` and `command`."""
        return [sys.executable, "-m", "celery", "-A", self.module]

    def flower(self, **options):
        port = free_port()
        process = self.spawn("flower", f"--port={port}", "--address=127.0.0.1", "--basic-auth=ada:pw", **options)
        process.url = f"http://127.0.0.1:{port}"
        answering(process, f"{process.url}/healthcheck")
        process.http = httpx.Client(base_url=process.url, auth=("ada", "pw"), timeout=30)
        return process

    def key(self, role="admin", tenant="default", **terms):
        return self.ledger.run(access.create(self.deployment.sealer, f"{role}-{tenant}", role, tenant, **terms))

    def http(self, role="admin", tenant="default", **terms):
        return httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.key(role, tenant, **terms)}"}, timeout=30
        )

    def client(self, role="admin", tenant="default", **terms):
        return Client(self.url, self.key(role, tenant, **terms))

    def command(self, *arguments, input=None, program=JOBSEAL, timeout=60, **env):
        """Run the CLI to its end."""
        command, environment = [*program, *map(str, arguments)], self.environment(**env)
        options = {"input": input or "", "capture_output": True, "text": True, "timeout": timeout}
        return subprocess.run(command, env=environment, cwd=self.folder, **options)

    def as_user(self, role="admin", tenant="default"):
        """The CLI with a key."""
        return partial(self.command, JOBSEAL_URL=self.url, JOBSEAL_KEY=self.key(role, tenant))

    def overview(self):
        return self.ledger.run(fleet.overview())

    def job_count(self):
        return sum(self.overview().counts.values())

    def logs(self):
        return "\n".join(f"--- {process.log.name}\n{process.output[-6000:]}" for process in self.processes)

    def after_test(self):
        print(self.logs())  # pytest shows it if the test failed

    def stop_services(self):
        for process in self.processes:
            process.kill()

    def close(self):
        self.stop_services()
        self.redis.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
