"""Prometheus metrics. Labels are the names of tools, queues and providers, and never of jobs, tenants or batches."""

import itertools
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from jobseal.base import limits, money
from jobseal.base.errors import JobsealError
from jobseal.deployment import Deployment
from jobseal.model.kinds import SETTLED
from jobseal.model.providers import ProviderInfo
from jobseal.services import flow_control
from jobseal.storage.ledger import fleet, moved, providers, stats
from jobseal.storage.ledger.stats import Totals

Rows = dict[tuple[str, ...], float]


class Metrics(Collector):
    """Each scrape reads the ledger in a few short scripts, whose cost does not grow with the number of jobs."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment

    def collect(self) -> Iterator[Metric]:
        try:
            totals = self._deployment.ledger.run(stats.totals())
            found = [*self._fleet(), *self._queues(totals.now / 1000), *self._providers(), *self._totals(totals)]
            found += self._history() if self._deployment.settings.database_url else ()
        except JobsealError:
            found = []
        yield _gauge("redis_up", "Whether the ledger could be read.", [], {(): bool(found)})
        yield from found

    def _fleet(self) -> Iterator[Metric]:
        overview, server = self._deployment.ledger.run(fleet.overview()), self._deployment.ledger.inspect()
        yield _gauge(
            "jobs", "The jobs that the ledger holds.", ["state"], {(s,): n for s, n in overview.counts.items()}
        )
        for name, text, measure in (
            ("workers", "Live workers and pollers.", lambda member: 1),
            ("slots", "Their processes that take work.", lambda member: member.offer.slots),
            ("leases", "The attempts and calls of roles under way.", lambda member: member.leases),
        ):
            rows: Rows = {
                (service,): sum(measure(member) for member in overview.members if member.offer.kind == kind)
                for service, kind in (("worker", "tool"), ("poller", "generation"))
            }
            yield _gauge(name, text, ["service"], rows)
        silence = float("inf") if overview.scheduler_silence is None else overview.scheduler_silence
        yield _gauge("scheduler_last_beat_age_seconds", "Since any scheduler last ran.", [], {(): silence})
        yield _gauge("redis_memory_bytes", "What Redis uses.", [], {(): server.used_memory})
        yield _gauge("redis_max_memory_bytes", "Redis's limit, or 0 if it has none.", [], {(): server.max_memory})

    def _queues(self, now: float) -> Iterator[Metric]:
        queues = self._deployment.ledger.run(flow_control.queues(self._deployment.catalog))
        # Always there, so that a rule or an autoscaler finds 0 and not nothing.
        depth: Rows = {(name, service, "slots_busy"): 0 for name in queues for service in ("worker", "poller")}
        oldest: Rows = dict(depth)
        for name, queue in queues.items():
            for each in queue.tools or ():
                labels = name, each.service, each.waiting
                depth[labels] = depth.get(labels, 0) + each.depth
                oldest[labels] = max(oldest.get(labels, 0), now - each.oldest_at.timestamp())
        names = ["queue", "service", "waiting"]
        yield _gauge("queue_depth", "Ready jobs, by who runs them and why they wait.", names, depth)
        yield _gauge("queue_oldest_age_seconds", "How long the oldest has been ready.", names, oldest)
        yield _gauge("queue_paused", "1 while paused.", ["queue"], {(n,): q.paused for n, q in queues.items()})

    def _history(self) -> Iterator[Metric]:
        status = self._deployment.ledger.run(moved.status())
        yield _gauge("history_uncopied_jobs", "Finished jobs that the database lacks.", [], {(): status.waiting})
        yield _gauge("history_lag_seconds", "Since the copy was last up to date.", [], {(): status.lag})

    def _providers(self) -> Iterator[Metric]:
        infos = self._deployment.ledger.run(providers.every()).values()
        states = ProviderInfo.model_json_schema()["properties"]["state"]["enum"]
        rows: Rows = {(info.name, state): info.state == state for info in infos for state in states}
        yield _gauge("provider_state", "1 for the state that it is in.", ["provider", "state"], rows)
        yield _gauge("provider_paused", "1 while paused.", ["provider"], {(i.name,): i.paused for i in infos})
        yield _gauge("provider_in_flight", "Its jobs under way.", ["provider"], {(i.name,): i.in_flight for i in infos})

    def _totals(self, totals: Totals) -> Iterator[Metric]:
        tools = {spec.name for spec in self._deployment.catalog.runnable()}.union(*totals.parts.values())
        outcomes = CounterMetricFamily("jobseal_outcomes", "Jobs that reached a state.", labels=["tool", "state"])
        wait = HistogramMetricFamily("jobseal_wait_seconds", "From ready to started.", labels=["tool"])
        run = HistogramMetricFamily("jobseal_run_seconds", "From the first start to the end.", labels=["tool"])
        for tool in sorted(tools):
            for state in sorted(SETTLED):
                outcomes.add_metric([tool, state], totals.count(state, tool))
            _observe(wait, tool, totals.parts["wait"][tool])
            _observe(run, tool, sum((totals.parts[state][tool] for state in ("succeeded", "failed")), Counter()))
        yield from (outcomes, wait, run)
        # A gauge, since a charge may correct an estimate downwards.
        costs: Rows = {(tool,): money.read(part, "sum") or 0 for tool, part in totals.parts["cost"].items()}
        yield _gauge("cost", "What the tool's jobs have cost so far.", ["tool"], costs)


def _gauge(name: str, text: str, labels: list[str], rows: Rows) -> Metric:
    gauge = GaugeMetricFamily(f"jobseal_{name}", text, labels=labels)
    for values, value in rows.items():
        gauge.add_metric(values, value)
    return gauge


def _observe(histogram: HistogramMetricFamily, tool: str, parts: Counter[str]) -> None:
    bounds = {str(bound): str(bound / 1000) for bound in limits.LATENCY_BUCKETS} | {"more": "+Inf"}
    counts = itertools.accumulate(parts[part] for part in bounds)
    histogram.add_metric([tool], list(zip(bounds.values(), counts, strict=True)), parts["sum"] / 1000)
