"""Who may run what: the decision before every job, and the approvals and releases that some jobs wait for."""
