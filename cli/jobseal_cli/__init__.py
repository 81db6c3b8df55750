"""The `jobseal` command. Commands import what they need when they run, so `--help` and the clients start fast."""
