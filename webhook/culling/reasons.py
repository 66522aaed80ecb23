"""The states and stop reasons that the culler reports in annotations, Events and metrics."""

from enum import StrEnum


class State(StrEnum):
    ACTIVE = "active"
    IDLE = "idle"
    WARNED = "warned"
    # The notebook's idle limit is `never`.
    EXEMPT = "exempt"
    # The notebook's server has no activity endpoint.
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"
    NOT_READY = "not-ready"
    STOPPED = "stopped"


class StopRule(StrEnum):
    """Why a notebook was, or will be, stopped."""

    IDLE = "Idle"
    MAX_AGE = "MaxAge"
    NOT_READY = "NotReady"
    # Someone ran `ballast notebooks stop`.
    REQUESTED = "Requested"
