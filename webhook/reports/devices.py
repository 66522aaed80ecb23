"""GPUs that are free, but that none of the cluster's pods could take."""

from collections.abc import Iterable, Mapping

import numpy as np

from webhook.api.requests import Amounts, Demand
from webhook.cluster.columns import Counts


def unusable(device: str, free: Mapping[str, Counts], demands: Iterable[Demand]) -> Counts:
    """Each node's free devices that no known pod shape could take, even its best fit."""
    shapes = [each.requests for each in demands if device in each.requests]
    idle = np.maximum(free[device], 0)
    rows = np.flatnonzero(idle)
    # If no pod asks for the device, it is stranded only on a node that is out of something.
    for shape in _smallest(shapes or [{device: 1, "cpu": 1, "memory": 1, "pods": 1}], device):
        if shape.keys() <= free.keys():
            pods = np.min([free[name][rows] // need for name, need in shape.items()], axis=0)
            left = free[device][rows] - np.maximum(pods, 0) * shape[device]
            idle[rows] = np.minimum(idle[rows], left)
            rows = rows[left > 0]
    return idle


def _smallest(shapes: list[Amounts], device: str) -> list[Amounts]:
    """Drop each shape that needs more of everything for the same devices. It changes no answer."""
    kept: list[Amounts] = []
    for shape in sorted(shapes, key=lambda each: (each.get("cpu", 0), each.get("memory", 0))):
        if not any(
            other[device] == shape[device]
            and all(need <= shape.get(name, 0) for name, need in other.items())
            for other in kept
        ):
            kept.append(shape)
    return kept
