"""What stops all rebalancing at once."""

import logging
from enum import StrEnum
from math import inf
from typing import NamedTuple

from webhook.api.settings import Settings
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.live import LiveView
from webhook.kube import access, resources
from webhook.kube.client import Client, Json
from webhook.kube.status import condition
from webhook.spread.rebalancing.eligibility import why_cluster_waits
from webhook.spread.rebalancing.events import HALTED

log = logging.getLogger(__name__)

RIGHTS = (
    ("patch", resources.PODS, ""),
    ("create", resources.PODS, "eviction"),
    *(
        (verb, resource, "")
        for resource in (resources.BUDGETS, resources.SERVICES, resources.DEPLOYMENTS)
        for verb in ("list", "watch")
    ),
)
HOW_TO_GRANT = "upgrade the chart, or apply the shipped manifests again"
# Ballast checks its rights every _FRESH seconds while a move is due or a right is missing, and
# every _RECENT seconds otherwise.
_FRESH, _RECENT = 5.0, 300.0


class HaltReason(StrEnum):
    MISSING_RIGHTS = "MissingRights"
    STALE = "StaleCache"
    NODES_UNREADY = "NodesUnready"


class Halt(NamedTuple):
    reason: HaltReason
    message: str


class HaltCheck:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._missing: list[str] = []
        self._asked_at = -inf
        self._halt: Halt | None = None
        self.conditions: list[Json] = []  # For the status of every SpreadPolicy.

    def pause(self) -> None:
        self._halt, self.conditions = None, []
        HALTED.clear()

    def step(self, *, has_moves_due: bool) -> Halt | None:
        halt = self._find(_FRESH if has_moves_due or self._missing else _RECENT)
        if halt != self._halt:
            self._halt, self.conditions = halt, []
            if halt and halt.reason is not HaltReason.STALE:  # A watch logs its own failure.
                log.warning("no pod will be moved: %s", halt.message)
            if halt and halt.reason is HaltReason.MISSING_RIGHTS:
                self.conditions = [condition("CanRebalance", False, *halt, self._live.clock())]
        for reason in HaltReason:
            HALTED.labels(reason).set(halt is not None and halt.reason is reason)
        return halt

    def _find(self, max_age: float) -> Halt | None:
        with self._live as view:
            stale, outage = sorted(view.stale & FOR_REBALANCING), why_cluster_waits(view)
        if self._settings.may_move and self._missing_rights(max_age):
            lacking = f"Ballast's ServiceAccount cannot {', '.join(self._missing)}"
            return Halt(HaltReason.MISSING_RIGHTS, f"{lacking}; {HOW_TO_GRANT}")
        if stale:
            return Halt(HaltReason.STALE, f"Ballast cannot watch {', '.join(stale)}")
        return outage and Halt(HaltReason.NODES_UNREADY, str(outage))

    def _missing_rights(self, max_age: float) -> list[str]:
        if (now := self._live.clock()) >= self._asked_at + max_age:
            self._missing = [
                f"{verb} {resource.plural}/{part}".rstrip("/")
                for verb, resource, part in RIGHTS
                if not access.may(self._client, verb, resource, subresource=part)
            ]
            self._asked_at = now
        return self._missing
