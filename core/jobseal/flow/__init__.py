"""Flow control: limits, queues, and tenants' budgets and backlogs. The ledger enforces them at each claim."""
