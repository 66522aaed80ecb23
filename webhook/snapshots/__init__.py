"""Snapshots: what Ballast reads of a cluster, saved in a file and read back."""
