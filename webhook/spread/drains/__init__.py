"""Holds an eviction until the pod's replacement is Ready. It uses rebalancing's move for that."""
