"""What kind of Redis this is, whether it is fit for a ledger, and what makes a write on it durable."""

from dataclasses import dataclass

from redis import ResponseError

from jobseal.errors import JobsealError
from jobseal.ledger import scripts
from jobseal.ledger.keys import Keys
from jobseal.ledger.lines import Command, Exchange

OLDEST = (7, 0)
_WAIT_MS = 1500  # `appendfsync everysec` may take a whole second; the socket times out at two


@dataclass(frozen=True)
class Server:
    product: str  # with its own version
    version: tuple[int, ...]  # of the Redis that it is, or stands in for
    policy: str
    append_only: bool
    fsync: str | None  # None where CONFIG is not allowed, as on most managed services
    replicas: int
    cluster: bool
    ledger_format: int
    used_memory: int
    max_memory: int

    def check(self) -> None:
        if self.version < OLDEST:
            raise _unsuitable(f"{self.product} is too old.", "Use 7.0 or later, or Valkey.")
        if self.cluster:
            raise _unsuitable("Redis Cluster is not supported.", "Use one primary, with Sentinel for failover.")
        if self.policy != "noeviction":
            raise _unsuitable(
                f"Redis has `maxmemory-policy {self.policy}`, which lets it drop data.",
                "Set `maxmemory-policy noeviction`.",
            )
        if self.ledger_format > scripts.FORMAT:
            raise _unsuitable(f"The ledger has format {self.ledger_format}, from a newer jobseal.", "Upgrade jobseal.")

    @property
    def _syncs_every_write(self) -> bool:
        return self.append_only and self.fsync == "always"

    @property
    def _can_wait_for_disk(self) -> bool:
        return self.append_only and self.version >= (7, 2) and self.fsync != "no"

    def barriers(self) -> list[Command]:
        """The commands after which this connection's writes survive a crash or a failover."""
        commands: list[Command] = []
        if self._can_wait_for_disk and not self._syncs_every_write:
            commands.append(("WAITAOF", 1, 0, _WAIT_MS))
        if self.replicas:
            commands.append(("WAIT", self.replicas, _WAIT_MS))
        return commands

    def loss_window(self, *, strict: bool) -> str | None:
        """What a crash can lose of what was acknowledged, or None if nothing."""
        if self._syncs_every_write or (strict and self._can_wait_for_disk):
            return None
        if not self.append_only:
            return "everything since Redis's last snapshot, as `appendonly` is off"
        if self.fsync == "everysec":
            return "up to 2 seconds of jobs, as `appendfsync` is `everysec`"
        if self.fsync is None:
            return "up to about 30 seconds of jobs, unless `appendfsync` is `always`, which jobseal may not read here"
        return f"about 30 seconds of jobs, as `appendfsync` is `{self.fsync}`"


def inspect(keys: Keys) -> Exchange[Server]:
    text: str = yield ("INFO",)
    info = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
    try:
        fsync = (yield ("CONFIG", "GET", "appendfsync"))[1]
    except (ResponseError, IndexError):
        fsync = None
    return Server(
        product=f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}",
        version=tuple(int(part) for part in info["redis_version"].split(".")[:3]),
        policy=info.get("maxmemory_policy", "noeviction"),
        append_only=info.get("aof_enabled") == "1",
        fsync=fsync,
        replicas=sum(name.startswith("slave") and "state=online" in value for name, value in info.items()),
        cluster=info.get("cluster_enabled") == "1",
        ledger_format=int((yield ("HGET", keys("meta"), "format")) or scripts.FORMAT),
        used_memory=int(info.get("used_memory", 0)),
        max_memory=int(info.get("maxmemory", 0)),
    )


def _unsuitable(message: str, advice: str) -> JobsealError:
    return JobsealError("redis_unsuitable", message, advice)
