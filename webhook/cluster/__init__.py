"""The view of the cluster: how it is kept current, how fresh each kind is, and forks of it."""
