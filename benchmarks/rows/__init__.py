"""Each row is a module with its method as the docstring, its default `ROUNDS`, and `run(plan, report)`."""

QUICK = (
    "drain",
    "writes",
    "enqueue",
    "bulk",
    "http",
    "latency",
    "async-jobs",
    "generations",
    "streams",
    "workflows",
    "steps",
    "dev",
    "startup",
    "cpu",
    "fsync",
    "flower",
    "fairness",
)
LONG = ("scale", "lanes", "scripts", "batch-size", "steady", "sleepers", "history")
