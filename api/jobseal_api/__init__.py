"""The HTTP API: authenticate, prepare, admit, read. It runs validators, and never a tool or a resource."""
