"""The answer, as `-o json` prints it and the dashboard reads it."""

from enum import StrEnum

import msgspec

from webhook.kube.isolation import Failure


class _AnswerPart(msgspec.Struct, rename="camel"):
    """Base of every part."""


class NewNodes(_AnswerPart, kw_only=True):
    count: int
    like: str  # A node of the shape.
    shape: str  # Its instance type, or its size.
    zone: str


class Remedy(_AnswerPart, kw_only=True):
    """With it, the scenario was played again and the finding was gone."""

    action: str
    nodes: list[NewNodes] = []


class WorkloadOutcome(_AnswerPart, kw_only=True):
    namespace: str
    kind: str
    name: str
    replicas: int  # Its pods today, Pending ones included.
    lost: int
    serving: int  # Ready pods on other nodes.
    replaced: int  # Replacements that come by themselves and find a node, at worst.
    pending: int  # Pods that find no node, at worst.
    likely_pending: int
    already_pending: int
    unreplaced: int  # Lost pods that get no replacement until somebody steps in.
    preempted: int  # Running pods that may be evicted for others, at worst.
    goes_down: bool
    recovers: bool
    depends_on_order: bool
    reasons: list[str]
    remedy: Remedy | None = None
    stock_pending: int | None = None  # Only in an answer for a cluster with Ballast.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.namespace, self.kind, self.name


class BlockerKind(StrEnum):
    BUDGET = "BudgetAllowsNothing"
    EXHAUSTED = "BudgetRunsOut"
    OVERLAP = "OverlappingBudgets"
    BARE = "BarePod"
    LOCAL_DATA = "LocalData"
    OPT_OUT = "OptOut"


class Blocker(_AnswerPart, kw_only=True):
    reason: BlockerKind
    namespace: str
    kind: str
    name: str
    pods: list[str]
    message: str
    remedy: Remedy | None = None


class LossTotals(_AnswerPart, kw_only=True):
    """Counts of pods, and then of workloads."""

    lost: int
    pending: int
    likely_pending: int
    down: int
    not_recovering: int


class Scenario(_AnswerPart, kw_only=True):
    name: str
    nodes: list[str]
    survives: bool
    totals: LossTotals
    workloads: list[WorkloadOutcome]  # Those that lose a pod or may, worst first.
    blockers: list[Blocker] = []
    stock: LossTotals | None = None
    not_modelled: list[str] = []


class Answer(_AnswerPart, kw_only=True):
    survives: bool  # False as well if some kind could not be read, or some object was skipped.
    stock: bool
    scenarios: list[Scenario]
    unreadable: list[str]
    skipped: list[Failure]
    assumptions: list[str]
