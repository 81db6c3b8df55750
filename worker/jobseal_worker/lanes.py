"""Which lanes a worker serves: those of its own tools, and older ones that its tools can still run."""

from jobseal.flow import controls
from jobseal.ledger.fleet import Offer
from jobseal_worker.slot import Worker


class Lanes:
    def __init__(self, worker: Worker) -> None:
        self._kind = worker.options.kind
        specs = worker.app._catalog.runnable()
        specs += [spec.dry_run for spec in specs if spec.dry_run]
        self._queues = set(worker.options.queues) or {spec.declared.queue for spec in specs} | {"default"}
        self._specs = [spec for spec in specs if spec.declared.kind == self._kind]
        self.names = {lane for spec in self._specs if spec.declared.queue in self._queues for lane in spec.lanes}
        unlimited = {"max_in_flight": 0.0, "interval": 0.0}
        self._providers = dict.fromkeys(worker.app._provider_names(), unlimited)
        self._providers |= {name: provider._limits for name, provider in worker.app._providers.items()}
        limits = worker.app._catalog.limits
        self._limits = {name: controls.stored(limit.model_dump()) for name, limit in limits.items()}
        self._tools = {
            spec.name: ",".join(name for name in spec.declared.limit if not limits[name].per)
            for spec in sorted(self._specs, key=lambda spec: len(spec.declared.limit))
        }
        self._judged: set[str] = set()
        self._anywhere = not worker.options.queues

    def adopt(self, lanes: dict[str, list[str]]) -> list[str]:
        """Take on those of the ledger's lanes that this worker can run, and return the new ones."""
        new = [lane for lane in lanes.keys() - self._judged - self.names if self._can_run(lane, lanes[lane])]
        self._judged = set(lanes)
        self.names.update(new)
        return new

    def offer(self, slots: int) -> Offer:
        return Offer(
            self._kind,
            slots,
            sorted(self.names | {f"{queue}/{self._kind}" for queue in self._queues}),
            self._providers,
            self._limits,
            self._tools,
        )

    def _can_run(self, lane: str, parameters: list[str]) -> bool:
        queue, tool, contract = [*lane.split("/"), "", ""][:3]
        if queue not in self._queues and not self._anywhere:
            return False
        return any(spec.name == tool and spec.accepts(contract, parameters) for spec in self._specs)
