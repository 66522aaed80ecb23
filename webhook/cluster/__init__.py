"""The cluster as seen now: its sync, its freshness for each kind, and forks of it."""
