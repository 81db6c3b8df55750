"""Claims among enough lanes that they are indexed, each compared with the plain statement of the order."""

import random

from hypothesis import strategies as st
from hypothesis.stateful import rule

from jobseal.storage.ledger import attempts, fleet, flow_control
from jobseal.storage.ledger.attempts import Outcome
from tests.ledger import audit, audit_lanes

QUEUES = [f"q{number}" for number in range(8)]


class LaneRules:
    @rule(number=st.integers(0, 10**6))
    def many_lanes(self, number):
        """Two workers, whose lanes overlap, drain the jobs of several tenants while a queue is paused for a time."""
        chance = random.Random(self.spread(number))
        example = self.order(0)
        lanes = [f"{queue}/{example.tool}/{example.contract}" for queue in QUEUES]
        serving = {"most": lanes[:7], "rest": lanes[2:]}
        for worker, own in serving.items():
            self.run_once(fleet.heartbeat(worker, fleet.Offer("tool", 1, own), {}, 3600))

        def submit(queue):
            order = self.order(0, priority=chance.choice([0, 0, 1]), tenant=chance.choice(["a", "b", "c"]))
            order.queue = queue
            self.ids.append(self.run_once(self.cluster.deployment.admission.admit(order)))

        def take(worker, paused=None):
            ledger = audit.dump(self.redis, self.keys)
            audit_lanes.check(ledger)
            expected = audit_lanes.may_be_next(ledger, [lane for lane in serving[worker] if lane[:2] != paused])
            claim = self.run_once(attempts.claim(worker, self.token(worker)))
            assert claim.id in expected if claim else not expected
            return claim and self.run_once(attempts.finish(claim.id, claim.token, Outcome("succeeded", value="1")))

        for queue in QUEUES:
            submit(queue)
        self.run_once(flow_control.queues(paused := chance.choice(QUEUES), "pause"))
        for _ in range(3):
            take(chance.choice(sorted(serving)), paused)
            submit(chance.choice(QUEUES))
        self.run_once(flow_control.queues(paused, "resume"))
        for worker in serving:
            while take(worker):
                pass
            self.run_once(fleet.leave(worker))
