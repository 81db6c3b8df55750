"""`python -m tests.chaos`: many jobs through many random faults, judged by the effects log."""
