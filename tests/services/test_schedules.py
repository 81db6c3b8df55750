import itertools
import json

from jobseal import access
from tests.harness.waiting import until


def test_each_tick_makes_one_job_however_many_schedulers_run_or_die(new_cluster):
    cluster = new_cluster("tests.apps.pipeline")
    schedulers = [cluster.spawn("scheduler", TICKING=1) for _ in range(3)]
    cluster.worker(slots=1)
    until(lambda: all(map(cluster.has_joined, schedulers)))
    for scheduler in schedulers:
        count = len(cluster.effects("tick"))
        until(lambda count=count: len(cluster.effects("tick")) > count + 1)
        scheduler.kill()
    due = sorted(entry.due for entry in cluster.effects("tick"))
    assert {second - first for first, second in itertools.pairwise(due)} == {1}


def test_overlap(pipeline, key):
    with pipeline.http("submitter", key) as http:
        for overlap in ("skip", "wait"):
            body = {"name": overlap, "tool": "plain", "input": {"act": "wait"}, "every": 1, "overlap": overlap}
            http.post("/v1/schedules", json=body).raise_for_status()
        until(lambda: http.get("/v1/schedules/skip").json()["skipped"] >= 2)
        for name in ("skip", "wait"):
            http.delete(f"/v1/schedules/{name}").raise_for_status()
        states = [(job["schedule"], job["state"]) for job in http.get("/v1/jobs").json()["items"]]
        assert [state for name, state in states if name == "skip"] == ["running"]
        assert {state for name, state in states if name == "wait"} == {"running", "blocked"}
        pipeline.effects.open(key)
        until(lambda: {job["state"] for job in http.get("/v1/jobs").json()["items"]} == {"succeeded"})


def test_a_schedule_stops_with_its_key(pipeline, key):
    jobseal = pipeline.as_user("submitter", key)
    assert jobseal("schedules", "set", "mine", "risky", "--every", "1s").returncode == 2  # not confirmed
    assert jobseal("schedules", "set", "mine", "risky", "act=hello", "--every", "1s", "-y").returncode == 0
    assert until(lambda: pipeline.effects("start", key))[0].act == "hello"
    pipeline.ledger.run(access.revoke(pipeline.deployment.sealer, f"submitter-{key}"))
    with pipeline.http("admin", key) as http:
        assert "revoked" in until(lambda: http.get("/v1/schedules/mine").json()["error"])
        http.delete("/v1/schedules/mine")


def test_a_schedule_that_was_changed_in_redis_is_not_followed(pipeline, key):
    redis, stored = pipeline.redis.client, pipeline.ledger.keys("schedules")
    with pipeline.http("submitter", key) as http:
        http.post("/v1/schedules", json={"name": "s", "tool": "plain", "cron": "0 0 1 1 *"})
        seal, _, body = redis.hget(stored, f"{key}/s").partition(" ")
        redis.hset(stored, f"{key}/s", f"{seal} {json.dumps(json.loads(body) | {'tool': 'risky'})}")
        assert http.get("/v1/schedules").json()["items"] == []


def test_setting_a_schedule_again_loses_no_tick(new_cluster):
    cluster = new_cluster("tests.apps.pipeline")
    cluster.api()
    body = {"name": "s", "tool": "plain", "every": 1}
    with cluster.http() as http:
        first = http.post("/v1/schedules", json=body).json()["next_at"]
        until(lambda: http.get("/v1/schedules/s").json()["next_at"] > first)
        http.post("/v1/schedules", json=body).raise_for_status()
        cluster.spawn("scheduler")
        assert until(lambda: http.get("/v1/jobs").json()["items"])[-1]["scheduled_for"] <= first
