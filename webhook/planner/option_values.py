"""Values that the command line's options need. They are here so that `--help` loads no NumPy."""

from enum import StrEnum

# A spread constraint takes one limit for each pair of zones, so many zones are slow to solve.
MAX_ZONES = 10


class NodeImage(StrEnum):
    """Each of EKS's images has its own way to size the kubelet's reserve of memory."""

    AL2023 = "al2023"
    BOTTLEROCKET = "bottlerocket"
    AUTO_MODE = "auto-mode"


class Loss(StrEnum):
    NODE = "node"
    ZONE = "zone"
