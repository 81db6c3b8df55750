"""A call on its way to a job: validated, frozen, sealed, and restored again."""
