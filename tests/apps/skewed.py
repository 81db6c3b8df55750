"""The unruly app, in a process whose wall clock is off by SKEW seconds."""

import os
import time

from tests.apps.unruly import app

_true_time, _skew = time.time, float(os.environ["SKEW"])
time.time = lambda: _true_time() + _skew
time.time_ns = lambda: int(time.time() * 1e9)

__all__ = ["app"]
