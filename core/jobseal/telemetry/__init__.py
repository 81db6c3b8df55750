"""How the fleet is doing: figures for charts and metrics, traces, and probes."""
