"""Workflows with signals, undos and resumed retries, which a chaos run submits beside its other jobs."""

import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from functools import partial

from jobseal.model.kinds import FINAL
from tests.chaos import work
from tests.chaos.asking import acknowledged

TENANT = "workflows"
ENDINGS = {  # the state that each leads to, and the effects that it leaves, in order
    "deliver": ("succeeded", ["reserve", "charge", "mail"]),
    "refuse": ("failed", ["reserve", "charge", "refund"]),
    "retry": ("succeeded", ["reserve", "charge", "refund", "charge", "mail"]),
    "cancel": ("cancelled", ["reserve", "charge", "refund"]),
}


class Workflows:
    def __init__(self, cluster):
        self.cluster = cluster
        self.jobs, self.endings, self.to_retry, self.ended = {}, {}, deque(), {}
        self.reviews = 0

    def submit(self, call):
        """One for every twentieth call of the plan. Half have a `find` for each step and undo."""
        number, place = divmod(int(call.key.removeprefix("job-")), 20)
        if place != 2:
            return
        key, ending = f"order-{number}", list(ENDINGS)[number % len(ENDINGS)]
        tool = self.cluster.tools.order.options(tenant=TENANT, idempotency_key=key)
        job = acknowledged(lambda: tool.submit(key, call.seconds, number % 8 < 4))
        time.sleep(call.seconds * 10)
        if ending == "cancel":
            acknowledged(job.cancel)
        else:
            acknowledged(lambda: job.signal("delivered", ending == "deliver", idempotency_key="first"))
        self.jobs[key], self.endings[key] = job, ending
        if ending == "retry":
            self.to_retry.append(key)
        self.retry_next()

    def retry_next(self):
        """Looks at one, so that a backlog of them does not slow the submits."""
        with suppress(IndexError):
            key = self.to_retry.popleft()
            if (info := acknowledged(self.jobs[key].info)).state == "failed":
                self.jobs[key] = again = acknowledged(self.cluster.app.job(info.id).retry)
                acknowledged(partial(again.signal, "delivered", True, idempotency_key="second"))
            else:
                self.to_retry.append(key)

    def tend(self):
        """Call this once the faults are over. Returns how many workflows have yet to end."""
        for _ in range(len(self.to_retry)):
            self.retry_next()
        for key in self.jobs.keys() - self.ended.keys():
            if (info := acknowledged(self.jobs[key].info)).state == "needs_review":
                self.review(key, self.jobs[key], info)
            elif info.state in FINAL and key not in self.to_retry:
                self.ended[key] = info.state
        return len(self.jobs) - len(self.ended)

    def review(self, key, job, info):
        """Does the part of a reviewer, who looks at the log."""
        assert info.step, f"{key} is under review, and no step is named: {info.error}"
        done = work.took_effect(self.cluster.folder, info.error.details["submit_token"])
        job.resolve("succeeded" if done else "rerun", attempt=info.attempt, result=key if done else None)
        self.reviews += 1

    def check(self):
        stories = defaultdict(list)
        for effect in self.cluster.effects():
            stories[effect.key].append(effect.what)
        for key, job in self.jobs.items():
            state, story = ENDINGS[self.endings[key]]
            allowed = [[], story[:1], story] if state == "cancelled" else [story]
            assert self.ended.get(key) == state and stories[key] in allowed, (key, job.info(), stories[key])
        print(f"  Workflows: {dict(Counter(self.endings.values()))}, {self.reviews} steps reviewed")
