"""The answer, as `-o json` prints it and the dashboard reads it."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from webhook.api.names import some_of
from webhook.api.quantity import describe_amount
from webhook.api.selectors import INSTANCE_TYPE, ZONE
from webhook.cluster.node_record import NodeRecord
from webhook.kube.isolation import Failure, ObjectName


class _AnswerPart(msgspec.Struct, rename="camel"):
    """Base of every part."""


class NewNodes(_AnswerPart, kw_only=True):
    count: int
    like: str  # A node of the shape.
    shape: str  # Its instance type, or its size.
    zone: str
    source: str | None = None  # The NodePool or the node group, if an autoscaler adds them.

    @classmethod
    def like_node(cls, node: NodeRecord, count: int) -> "NewNodes":
        size = (describe_amount(each, node.allocatable.get(each, 0)) for each in ("cpu", "memory"))
        shape = node.labels.get(INSTANCE_TYPE) or "{} CPU, {}".format(*size)
        like = node.name.partition("+")[0]  # It may be a copy itself.
        return cls(count=count, like=like, shape=shape, zone=node.labels.get(ZONE, ""))

    def __str__(self) -> str:
        where = f" in {self.zone}" if self.zone else ""
        nodes = f"{self.count} node{'s' * (self.count > 1)} like {self.like} ({self.shape}){where}"
        return f"{nodes} from {self.source}" if self.source else nodes


class Remedy(_AnswerPart, kw_only=True):
    """With it, the scenario was played again and the finding was gone."""

    action: str
    nodes: list[NewNodes] = []


class RecoveryKind(StrEnum):
    TODAYS_NODES = "OnTodaysNodes"
    NEW_NODES = "IfCloudHasCapacity"
    NONE = "Cannot"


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
    recovers: bool  # On today's nodes, as the counts of pods are.
    recovery: RecoveryKind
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
    surges: bool = False  # In a drain, Ballast holds an eviction until the pod is replaced.
    surge_would_help: bool = False  # It has a gap that --surge-evictions would remove.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.namespace, self.kind, self.name

    @property
    def stranded(self) -> int:
        """The pods that the disruption leaves with no node, even once an autoscaler has acted."""
        is_helped = self.recovery is RecoveryKind.NEW_NODES
        return 0 if is_helped else max(0, self.pending - self.already_pending)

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
    RETURNS = "ComesBack"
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
    surge_would_help: bool = False  # --surge-evictions would remove it.


class LossTotals(_AnswerPart, kw_only=True):
    """Counts of pods, and then of workloads."""

    lost: int
    pending: int
    likely_pending: int
    down: int
    not_recovering: int
    needing_nodes: int  # Of those, the ones that recover if the cloud has capacity.
    failing: int  # They miss their requirement.


class Scenario(_AnswerPart, kw_only=True):
    name: str
    nodes: list[str]
    survives: bool
    totals: LossTotals
    workloads: list[WorkloadOutcome]  # Those that lose a pod or may, worst first.
    blockers: list[Blocker] = []
    notes: list[Blocker] = []  # What would block another kind of drain, and not this one.
    stock: LossTotals | None = None
    with_ballast: LossTotals | None = None  # Only if pods wait that Ballast does not steer today.
    recovery_seconds: int | None = None  # That of the slowest workload.
    new_nodes: list[NewNodes] = []  # The most that an autoscaler would have to add.
    caveats: list[str] = []
    not_modelled: list[str] = []


def describe_curable(scenarios: Sequence[Scenario]) -> str:
    """The blockers and the gaps that --surge-evictions would remove. Empty if there are none."""
    parts = []
    for what, findings in (
        ("blocker", [each for scenario in scenarios for each in scenario.blockers]),
        ("gap", [each for scenario in scenarios for each in scenario.workloads]),
    ):
        if names := sorted({f"{e.namespace}/{e.name}" for e in findings if e.surge_would_help}):
            parts.append(f"{len(names)} {what}{'s' * (len(names) > 1)} ({some_of(names)})")
    return " and ".join(parts)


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
