"""Reads the JSON that jobseal has stored itself, several times as fast as `json.loads`."""

from functools import partial

import pydantic_core

# By default it also keeps the last 16,384 values for the life of the process: ids, seals and users' short texts.
from_json = partial(pydantic_core.from_json, cache_strings="keys")
