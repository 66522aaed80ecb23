"""Holds an eviction until the pod's replacement is Ready. The move itself is rebalancing's."""
