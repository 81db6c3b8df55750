"""The longest script with 10,000 keys of one limit, and with 300 shared tools. The row `scale` has the million jobs.

Each key has three jobs and allows one start a second, so most wait queues are throttled at some time. Halfway through,
an operator changes the limit, which has every key checked again. Each shared tool has 40 jobs, of four tenants.

While the jobs drain, /metrics and the lists are fetched over HTTP. The times come from SLOWLOG, as in the row `scale`.
"""

from collections.abc import Callable

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rows.scale import judge_scripts
from benchmarks.slowlog import Slowlog
from benchmarks.work import PROCESSES
from jobseal.storage.ledger import flow_control
from tests.harness.cluster import Cluster

ROUNDS = 1
PAGES = ("/metrics", "/v1/queues", "/v1/limits", "/v1/workers", "/v1/jobs", "/v1/jobs?state=queued", "/v1/batches")


def run(plan: Plan, report: Report) -> None:
    for _ in range(plan.rounds):
        for case, load in {"limit keys": load_keys, "shared tools": load_shared}.items():
            judge_scripts(watch(load, plan), report, f", {case}")


def load_keys(cluster: Cluster, plan: Plan) -> None:
    keys = plan.size(10_000, least=500)
    cluster.tools.keyed.map(({"key": number // 3} for number in range(3 * keys)), name="keys")


def load_shared(cluster: Cluster, plan: Plan) -> None:
    for number in range(plan.size(40, least=4)):
        for tool in cluster.tools.shared:
            tool.options(tenant=f"tenant-{number % 4}").submit(number)


def watch(load: Callable[[Cluster, Plan], None], plan: Plan) -> Slowlog:
    with stage.fresh("lanes_jobseal") as cluster:
        slowlog = Slowlog(cluster)
        load(cluster, plan)
        jobs = stage.count(cluster, "queued")
        cluster.api()
        cluster.start("scheduler")
        cluster.spawn("worker", "--concurrency", PROCESSES)
        with cluster.http() as http:

            def browse_until(goal: float) -> bool:
                for path in PAGES:
                    http.get(path).raise_for_status()
                slowlog.collect()
                return stage.count(cluster, "succeeded") >= goal

            stage.wait_for(lambda: browse_until(jobs / 2), "half of the jobs to succeed")
            cluster.ledger.run(flow_control.override_limit("each-key", {"concurrency": 2}))
            stage.wait_for(lambda: browse_until(jobs), "the jobs to succeed")
        return slowlog
