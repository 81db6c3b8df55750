"""The scheduler: background duties on the ledger. It has no leader and runs no tool; any number of copies is correct.

A duty has `EVERY`, in seconds, and `run_once(deployment)`, which may return the seconds until it has more to do.
"""
