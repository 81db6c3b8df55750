"""The unruly app, in a worker whose Celery loop fails as it first starts, with an error that Celery takes as fatal."""

from celery.worker import WorkController

from tests.apps.unruly import app

_register = WorkController.register_with_event_loop


def _fail_once(self, hub):
    WorkController.register_with_event_loop = _register
    raise ValueError("a fault in Celery")


WorkController.register_with_event_loop = _fail_once

__all__ = ["app"]
