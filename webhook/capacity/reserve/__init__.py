"""Holds a reserve with pause pods that give way to real ones. `reports.reserve` says how much.

A `room` pod takes free room on one node, so that an autoscaler keeps that room. A `node` pod needs
an empty node, so that an autoscaler adds one. Neither kind has a ReplicaSet, because a ReplicaSet
would create a preempted pod again, and so ask for a node during an outage.
"""
