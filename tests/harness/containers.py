"""Stands in for a container engine: each container is a local process on a host of its own."""

import re
import subprocess

from tests.harness.cluster import search_path
from tests.harness.network import Network
from tests.harness.process import Process


class Containers:
    def __init__(self, folder):
        self.folder, self.network, self.running = folder, Network(), []
        self._hosts = {}

    def host(self, name):
        if name not in self._hosts:
            self._hosts[name] = self.network.host()
        return self._hosts[name]

    def start(self, name, command, environment, mounts):
        """`mounts` gives the volume for each path, and a folder takes its place."""

        def local(text):
            for path, volume in mounts.items():
                if text == path:
                    (folder := self.folder / "volumes" / volume).mkdir(parents=True, exist_ok=True)
                    return str(folder)
            return re.sub(r"@([\w-]+):6379", lambda found: f"@{self.host(found[1]).address}:6379", text)

        environment = {"PATH": search_path()} | {variable: local(value) for variable, value in environment.items()}
        command = [*self.host(name).enter, *map(local, command)]
        process = Process(command, self.folder / f"{name}.log", environment, self.folder)
        process.host = self.host(name)
        self.running.append(process)
        return process

    def beside(self, process, name, *command):
        """Start another program in a container."""
        self.running.append(Process([*process.host.enter, *command], self.folder / f"{name}.log", process.env))

    def execute(self, process, *command):
        assert process.alive, process.output
        command = [*process.host.enter, *command]
        return subprocess.run(command, env=process.env, cwd=self.folder, capture_output=True, text=True, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.running:
            process.kill_family()
            print(f"--- {process.log.name}\n{process.output[-3000:]}")
        self.network.close()
