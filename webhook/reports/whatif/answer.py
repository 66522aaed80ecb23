"""The answer, as `-o json` prints it and the dashboard reads it."""

from enum import StrEnum

import msgspec

from webhook.kube.isolation import Failure, ObjectName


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
    requirement: str
    must_serve: int
    must_recover: bool
    kept_serving: int  # The fewest that serve at any time, after budgets and preemption.
    misses: list[str]  # How it falls short of its requirement.
    passes: bool
    recovery_seconds: int | None = None  # After an outage, until its last replacement is created.
    remedy: Remedy | None = None
    stock_pending: int | None = None  # Only in an answer for a cluster with Ballast.
    ballast_pending: int | None = None  # Only beside a scenario's `with_ballast`.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.namespace, self.kind, self.name

    @property
    def needs(self) -> str:
        """Its requirement in a few words."""
        serving = [f"{self.must_serve} serving"] if self.must_serve else []
        return ", ".join(serving + ["to recover"] * self.must_recover) or "nothing"

    @property
    def is_worth_showing(self) -> bool:
        """Every DaemonSet loses the pods of the lost nodes, which is no news."""
        return self.kind != "DaemonSet" or not (self.recovers and self.passes)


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
    failing: int  # They miss their requirement.


class Scenario(_AnswerPart, kw_only=True):
    name: str
    nodes: list[str]
    survives: bool
    totals: LossTotals
    workloads: list[WorkloadOutcome]  # Those that lose a pod or may, worst first.
    blockers: list[Blocker] = []
    stock: LossTotals | None = None
    with_ballast: LossTotals | None = None  # Only if pods wait that Ballast does not steer today.
    recovery_seconds: int | None = None  # That of the slowest workload.
    caveats: list[str] = []
    not_modelled: list[str] = []


class Waiver(_AnswerPart, kw_only=True):
    """A workload of which nothing is required."""

    namespace: str
    kind: str
    name: str
    source: str


class InvalidRequirement(_AnswerPart, kw_only=True):
    namespace: str
    kind: str
    name: str
    message: str

    def __str__(self) -> str:
        return f"{ObjectName(self.kind, self.namespace, self.name)}: {self.message}"


class Answer(_AnswerPart, kw_only=True):
    survives: bool  # False as well if anything is unreadable, skipped or invalid.
    stock: bool
    installation: str  # Why the answer is for a cluster with Ballast, or without.
    scenarios: list[Scenario]
    waived: list[Waiver]
    invalid: list[InvalidRequirement]
    unreadable: list[str]
    skipped: list[Failure]
    assumptions: list[str]
