"""What a check has to say."""

from dataclasses import dataclass
from enum import StrEnum

from webhook.api.errors import BallastError


class Check(StrEnum):
    VERSION = "version"
    CRDS = "crds"
    RIGHTS = "rights"
    REPLICAS = "replicas"
    WEBHOOKS = "webhooks"
    CERTIFICATES = "certificates"
    CREDENTIALS = "credentials"
    LEASE = "lease"
    CONNECTION = "connection"
    PINNING = "pinning"
    REBALANCING = "rebalancing"
    DRAINS = "drains"
    SCHEDULERS = "schedulers"
    AUTOSCALERS = "autoscalers"
    SCALE_DOWNS = "scale-downs"
    EXTENDER = "extender"


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    fix: str = ""


class Fault(BallastError):
    """Raised by a check that found something wrong. A check that passes returns what it saw."""

    verdict = Verdict.FAILED

    def __init__(self, detail: str, fix: str) -> None:
        super().__init__(detail)
        self.fix = fix


class Doubt(Fault):
    """Something that is worth a look, but may be intended."""

    verdict = Verdict.WARNING
