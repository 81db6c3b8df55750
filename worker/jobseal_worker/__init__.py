"""Celery workers and pollers.

The main process supervises: `liveness` speaks to the ledger, and `watchdog` bounds the slots.
Each pool process is a slot: `runner` runs tools in it, or `poller` drives generations.
A slot and its supervisor share a `board`.
"""
