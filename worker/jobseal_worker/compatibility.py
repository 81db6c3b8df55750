"""The private parts of Celery, kombu, billiard and Flower that this package overrides or calls.

An override of a method that has been renamed would silently do nothing, so each is looked for before it is needed.
"""

from functools import cache

from jobseal.base.compatibility import require

_CELERY = {
    "celery._state": ["_tls", "default_app"],
    "celery.app.base": ["Celery._get_backend", "Celery._backend"],
    "celery.concurrency.asynpool": [
        "AsynPool._create_worker_process",
        "AsynPool._track_child_process",
        "AsynPool.create_process_queues",
        "AsynPool.get_process_queues",
        "AsynPool.on_process_alive",
        "AsynPool.register_with_event_loop",
        "ResultHandler._flush_outqueue",
        "ResultHandler.on_stop_not_started",
    ],
    "celery.concurrency.prefork": ["TaskPool.Pool"],
    "celery.result": ["AsyncResult._maybe_set_cache"],
    "celery.utils.sysinfo": ["cpu_budget"],
    "celery.worker.consumer": ["Consumer.ensure_connected", "Consumer.on_connection_error_after_connected"],
    "celery.worker.control": ["Panel.data"],
    "celery.worker.request": ["Request.on_accepted", "Request.on_failure"],
    "celery.worker.state": ["active_requests", "maybe_shutdown", "should_stop", "task_ready"],
}
_KOMBU = {
    "kombu.transport.redis": [
        "Channel._brpop_read",
        "Channel._get_client",
        "Channel._get_pool",
        "Channel._on_connection_disconnect",
        "Channel._queue_bind",
        "Channel._receive_one",
        "Channel._restore",
        "Channel._subscribe",
        "Channel.maybe_refresh_binding_expiry",
        "MultiChannelPoller.maybe_check_subclient_health",
        "PrefixedStrictRedis",
    ],
}
_BILLIARD = {"billiard.pool": ["Pool._join_exited_workers", "Pool.join", "Pool.maintain_pool", "WorkersJoined"]}
_FLOWER = {
    "flower.api.control": ["TaskRevoke.post"],
    "flower.api.tasks": ["GetQueueLengths.get"],
    "flower.app": ["Flower.start", "rewrite_handler"],
    "flower.command": ["Flower"],
    "flower.events": ["Events.on_event"],
    "flower.utils.search": ["TaskSearchEngine.remove", "TaskSearchEngine.upsert"],
    "flower.views": ["BaseHandler.render"],
    "flower.views.broker": ["BrokerView.get"],
}


@cache
def check_celery() -> None:
    for distribution, hooks in (("billiard", _BILLIARD), ("kombu", _KOMBU), ("celery", _CELERY)):
        _check(distribution, hooks)


def check_flower() -> None:
    check_celery()
    _check("flower", _FLOWER)


def _check(distribution: str, hooks: dict[str, list[str]]) -> None:
    require(distribution, (f"{module}:{name}" for module, names in hooks.items() for name in names))
