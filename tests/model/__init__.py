"""An agent on a real local model: `make model`."""
