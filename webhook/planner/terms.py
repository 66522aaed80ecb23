"""What the command line needs to know of a plan, apart so that `--help` loads no NumPy."""

from enum import StrEnum

# A spread takes a rule for each pair of zones.
MAX_ZONES = 10


class Loss(StrEnum):
    NODE = "node"
    ZONE = "zone"
