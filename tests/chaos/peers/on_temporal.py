"""Run as a program, this is the worker. The server is `temporal`, from PATH."""

import asyncio
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.service import RPCError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from tests.chaos.peers import payments
    from tests.chaos.peers.trial import Trial
    from tests.harness.ports import free_port
    from tests.harness.process import Process
    from tests.harness.waiting import until

PACKAGE = "temporalio"
VARIANTS = ("defaults", "maximum_attempts=1", "idempotency key")
TIMEOUT = timedelta(seconds=10)  # an activity must be given one


@activity.defn
async def charge(variant: str) -> str:
    key = f"{activity.info().workflow_run_id}-{activity.info().activity_id}"
    return await asyncio.to_thread(payments.charge, idempotency_key=key if variant == "idempotency key" else "")


@workflow.defn
class Order:
    @workflow.run
    async def run(self, variant: str) -> str:
        policy = RetryPolicy(maximum_attempts=1) if variant == "maximum_attempts=1" else None
        return await workflow.execute_activity(charge, variant, start_to_close_timeout=TIMEOUT, retry_policy=policy)


async def serve(address):
    await Worker(await Client.connect(address), task_queue="shop", workflows=[Order], activities=[charge]).run()


async def submit(address, variant):
    with suppress(RuntimeError, RPCError):  # the server is not ready yet
        return await (await Client.connect(address)).start_workflow(Order.run, variant, id="order", task_queue="shop")


async def outcome(order):
    try:
        status = (await order.describe()).status
    except RPCError:  # a new server may take a while to know its namespace everywhere
        return None
    if status == WorkflowExecutionStatus.RUNNING:
        return None
    try:
        return f"{status.name}: {await order.result()}"
    except WorkflowFailureError as error:
        return f"{status.name}: {error.cause.cause}"


@contextmanager
def trial(folder, variant):
    port = free_port()
    address = f"127.0.0.1:{port}"
    command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    command += [f"--db-filename={folder}/temporal.db", "--disable-config-file", "--disable-config-env"]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]

    def ask(question):
        assert server.alive, server.output
        return loop.run(question)

    with ExitStack() as stack, asyncio.Runner() as loop:
        stack.callback((server := Process(command, folder / "server.log")).kill_family)
        order = until(lambda: ask(submit(address, variant)) or time.sleep(1), 180, "Temporal to take the order")
        yield Trial([sys.executable, "-m", __name__, address], {}, lambda: ask(outcome(order)))


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
