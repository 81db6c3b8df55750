"""One fault on jobseal and on its peers: a worker is killed just after it has charged a card."""
