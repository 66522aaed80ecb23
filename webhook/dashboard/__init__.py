"""`ballast dashboard`: a read-only page about a cluster, served on loopback."""
