"""Logging for the services: one line a record, with secrets masked."""

import logging
import sys

from jobseal import scrub


class _Scrubbing(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return scrub.text(super().format(record))


def configure(service: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Scrubbing(f"%(asctime)s %(levelname)-7s {service}: %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    if level.upper() != "DEBUG":
        # At INFO these narrate every wake-up, and every URL with whatever it carries.
        for chatty in ("celery", "kombu", "httpx", "uvicorn"):
            logging.getLogger(chatty).setLevel(logging.WARNING)
