"""A whole deployment on one machine, for `jobseal dev` and `jobseal demo`."""
