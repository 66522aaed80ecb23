"""The words in which the culler reports, in annotations, Events and metrics alike."""

from enum import StrEnum


class State(StrEnum):
    ACTIVE = "active"
    IDLE = "idle"
    WARNED = "warned"
    # No idle limit applies: it has opted out.
    EXEMPT = "exempt"
    # Its server has no activity endpoint.
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"
    NOT_READY = "not-ready"
    STOPPED = "stopped"


class StopRule(StrEnum):
    """Why a notebook was, or will be, stopped."""

    IDLE = "Idle"
    MAX_AGE = "MaxAge"
    NOT_READY = "NotReady"
    # By `ballast notebooks stop`.
    REQUESTED = "Requested"
