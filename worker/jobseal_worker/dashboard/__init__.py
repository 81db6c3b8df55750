"""Flower, showing jobs as tasks.

Flower's own process follows the ledger, so the workers do nothing for it, and a restart loses nothing.
"""
