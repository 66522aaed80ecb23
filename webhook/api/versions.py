"""Versions of Kubernetes."""

import re

NEWEST_TESTED = 36  # The minor version.


def minor_version_of(git_version: str) -> int:
    """34 for "v1.34.3-eks-1a2b3c", and 0 for text that names no version."""
    found = re.match(r"v?1\.([0-9]{1,4})\b", git_version)
    return int(found[1]) if found else 0
