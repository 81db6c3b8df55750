from functools import cache

import redis

from jobseal_cli.local import redis_program
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import until

PASSWORD = "redis-password-for-tests"


@cache
def program():
    return redis_program.ensure(install=False)


class RedisServer(Process):
    """As `jobseal dev` sets it up, unless `config` says otherwise."""

    def __init__(self, folder, **config):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2, socket_timeout=10)
        settings = {"appendonly": "yes", "appendfsync": "always", "save": '""', "masterauth": PASSWORD} | config
        settings |= {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD, "dir": f'"{folder}"'}
        conf = folder / "redis.conf"
        conf.write_text("".join(f"{name.replace('_', '-')} {value}\n" for name, value in settings.items()))
        super().__init__([program(), str(conf)], folder / "redis.log")

    def start(self):
        super().start()
        until(self._answers, what="Redis to answer")

    def _answers(self):
        assert self.alive, self.output
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False


class Sentinel(Process):
    def __init__(self, folder, primary):
        folder.mkdir(parents=True)
        self.port = free_port()
        self.client = redis.Redis(port=self.port, host="127.0.0.1", decode_responses=True, protocol=2)
        conf = folder / "sentinel.conf"
        conf.write_text(
            f'bind 127.0.0.1\nport {self.port}\ndir "{folder}"\n'
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\n"
            f"sentinel auth-pass main {PASSWORD}\n"
            "sentinel down-after-milliseconds main 1000\n"
            "sentinel failover-timeout main 3000\n"
        )
        super().__init__([program(), str(conf), "--sentinel"], folder / "sentinel.log")
        self.url = f"redis+sentinel://:{PASSWORD}@127.0.0.1:{self.port}/main/0"
