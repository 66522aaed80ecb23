"""The verdict, as `-o json` prints it and every other format reads it."""

from enum import StrEnum

import msgspec

from webhook.kube.isolation import ObjectName
from webhook.reports.whatif.answer import Waiver


class CheckRule(StrEnum):
    """A finding's id begins with one of these values, so they must never change."""

    REFUSED = "refused"
    ROLLOUT = "rollout-stalls"
    PENDING = "pods-pending"
    ZONE_LOSS = "zone-loss"
    DRAIN_BLOCKED = "drain-blocked"
    DRAIN_STRANDS = "drain-strands"
    INVALID = "invalid-requirement"
    NO_SPREAD = "no-spread"
    DOWNTIME = "downtime"
    IDLE_BUDGET = "budget-selects-nothing"
    NOT_JUDGED = "not-judged"


class _VerdictPart(msgspec.Struct, rename="camel"):
    """The base class of each part of a verdict."""


class CheckFinding(_VerdictPart, kw_only=True):
    id: str  # It is the same in every run that finds this problem in this object.
    rule: CheckRule
    namespace: str
    kind: str
    name: str
    message: str
    remedy: str
    file: str | None = None  # The file of the object, or of the change that took its room.
    line: int | None = None
    template: str | None = None

    @property
    def about(self) -> ObjectName:
        return ObjectName(self.kind, self.namespace, self.name)

    @property
    def place(self) -> str:
        made_from = f" (from {self.template})" if self.template else ""
        return f"{self.file}:{self.line}{made_from}" if self.file else ""


class ZoneVerdict(_VerdictPart, kw_only=True):
    """What the loss of one zone would do after the change."""

    name: str
    nodes: int
    pods: int
    survives: bool
    failing: list[str]  # The workloads that miss their requirement, even by an old finding.


class Whereabout(_VerdictPart, kw_only=True):
    """Where a workload's pods run after the change."""

    namespace: str
    kind: str
    name: str
    requirement: str
    is_changed: bool
    pods: dict[str, int]  # By zone. The key is empty for nodes that have no zone.
    pending: int


class CheckedCluster(_VerdictPart, kw_only=True):
    name: str
    source: str  # "cluster", "snapshot" or "assumed".
    taken: str | None = None
    kubernetes_version: str = ""
    nodes: int = 0
    pods: int = 0
    ballast: str = ""  # A sentence that says whether Ballast enforces.


class CheckVerdict(_VerdictPart, kw_only=True):
    passes: bool  # True if no finding is new, and nothing that the verdict needs is missing.
    cluster: CheckedCluster
    manifests: list[str]
    # What the change makes worse. With no change, everything that fails.
    findings: list[CheckFinding]
    old_findings: list[CheckFinding]
    warnings: list[CheckFinding]  # These do not fail the check.
    missing: list[str]
    zones: list[ZoneVerdict]
    workloads: list[Whereabout]
    waived: list[Waiver]
    not_modelled: list[str]
    assumptions: list[str]
    surge_would_remove: str = ""  # The blockers and gaps that --surge-evictions would remove.

    @property
    def headline(self) -> str:
        count = len(self.findings)
        found = f"{count} {'new ' * bool(self.manifests)}finding{'s' * (count != 1)}"
        if count:
            return f"Fails, with {found}."
        if self.missing:
            return "Fails, because some of the cluster could not be read."
        if count := sum(each.rule is CheckRule.NOT_JUDGED for each in self.warnings):
            objects = f"{count} object{'s' * (count > 1)}"
            return f"Passes, but {objects} could not be judged. The rest makes nothing worse."
        if self.manifests:
            return "Passes: the change makes nothing worse."
        return "Passes: every workload meets its requirement, and every node can be drained."
