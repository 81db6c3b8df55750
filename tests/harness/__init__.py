"""Real Redis servers and real services on free loopback ports, for tests, chaos runs and benchmarks."""
