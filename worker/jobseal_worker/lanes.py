"""Which lanes a worker serves: those of its own tools, and older ones that its tools can still run."""

from jobseal.flow import controls
from jobseal.ledger.fleet import Offer
from jobseal.tools.spec import Spec
from jobseal_worker.slot import Worker


class Lanes:
    """Several threads read it, so its collections are replaced and never changed."""

    def __init__(self, worker: Worker) -> None:
        self._kind = worker.options.kind
        specs = worker.app._catalog.runnable()
        specs += [spec.dry_run for spec in specs if spec.dry_run]
        self._known = {spec.declared.queue for spec in specs} | {"default"}
        self._specs = [spec for spec in specs if spec.declared.kind == self._kind]
        self._runnable = {lane: spec for spec in self._specs for lane in spec.lanes}
        self._judged: set[str] = set()
        self._anywhere = not worker.options.queues
        self._chosen = dict.fromkeys(worker.options.queues, True) | dict.fromkeys(worker.options.excluded, False)
        unlimited = {"max_in_flight": 0.0, "interval": 0.0}
        self._providers = dict.fromkeys(worker.app._provider_names(), unlimited)
        self._providers |= {name: provider._limits for name, provider in worker.app._providers.items()}
        limits = worker.app._catalog.limits
        self._limits = {name: controls.stored(limit.model_dump()) for name, limit in limits.items()}
        self._tools = {
            spec.name: ",".join(name for name in spec.declared.limit if not limits[name].per)
            for spec in sorted(self._specs, key=lambda spec: len(spec.declared.limit))
        }

    @property
    def names(self) -> frozenset[str]:
        return frozenset(lane for lane in self._runnable if self._serves(lane.partition("/")[0]))

    @property
    def queues(self) -> list[str]:
        return sorted(filter(self._serves, self._known | self._chosen.keys()))

    @property
    def tools(self) -> list[str]:
        return sorted({spec.label for spec in self._specs if self._serves(spec.declared.queue)})

    def choose(self, queue: str, *, served: bool) -> None:
        self._chosen = self._chosen | {queue: served}

    def adopt(self, lanes: dict[str, list[str]]) -> list[str]:
        """Take on those of the ledger's lanes that this worker can run, and return the new ones that it serves."""
        unknown = lanes.keys() - self._judged - self._runnable.keys()
        new = {lane: spec for lane in unknown if (spec := self._spec_for(lane, lanes[lane]))}
        self._judged, self._runnable = set(lanes), self._runnable | new
        return sorted(new and new.keys() & self.names)

    def offer(self, slots: int) -> Offer:
        lanes = sorted(self.names | {f"{queue}/{self._kind}" for queue in self.queues})
        shared = sorted(lane for lane in self.names if self._runnable[lane].declared.shared)
        return Offer(self._kind, slots, lanes, self._providers, self._limits, self._tools, shared)

    def _serves(self, queue: str) -> bool:
        return self._chosen.get(queue, self._anywhere)

    def _spec_for(self, lane: str, parameters: list[str]) -> Spec | None:
        _, tool, contract = [*lane.split("/"), "", ""][:3]
        return next((spec for spec in self._specs if spec.name == tool and spec.accepts(contract, parameters)), None)
