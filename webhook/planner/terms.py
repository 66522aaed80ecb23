"""What the command line needs to know of a plan, apart so that `--help` loads no NumPy."""

from enum import StrEnum

# A spread takes a rule for each pair of zones.
MAX_ZONES = 10


class NodeImage(StrEnum):
    """Each of EKS's images has its own way to size the kubelet's reserve of memory."""

    AL2023 = "al2023"
    BOTTLEROCKET = "bottlerocket"
    AUTO_MODE = "auto-mode"


class Loss(StrEnum):
    NODE = "node"
    ZONE = "zone"
