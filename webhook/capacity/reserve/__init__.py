"""Holds a reserve with pause pods that give way to real ones. `reports.reserve` says how much.

There are two kinds. A `room` pod is made for the free room of one node, so that an autoscaler keeps
that room. A `node` pod needs an empty node, so that an autoscaler adds one. Neither has a
ReplicaSet, which would create a preempted pod again and so ask for a node in mid-outage.
"""
