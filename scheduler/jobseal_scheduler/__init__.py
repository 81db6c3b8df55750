"""The scheduler: background duties on the ledger. It has no leader and runs no tool; any number of copies is correct.

A duty is a module with `EVERY`, in seconds, and `run_once(deployment)`, which returns whether more is waiting.
"""
