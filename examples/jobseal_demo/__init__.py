"""The example that `jobseal demo` runs: an app, and a small render service for it to call."""
