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
    """The base of every part of the answer. It spells field names in camel case."""


class NewNodes(_AnswerPart, kw_only=True):
    count: int
    like: str  # The name of an existing node of the same shape.
    shape: str  # The instance type, or else the size.
    zone: str
    source: str | None = None  # The NodePool or the node group, if an autoscaler adds them.

    @classmethod
    def like_node(cls, node: NodeRecord, count: int) -> "NewNodes":
        size = (describe_amount(each, node.allocatable.get(each, 0)) for each in ("cpu", "memory"))
        shape = node.labels.get(INSTANCE_TYPE) or "{} CPU, {}".format(*size)
        like = node.name.partition("+")[0]  # The node may be a copy itself.
        return cls(count=count, like=like, shape=shape, zone=node.labels.get(ZONE, ""))

    def __str__(self) -> str:
        where = f" in {self.zone}" if self.zone else ""
        nodes = f"{self.count} node{'s' * (self.count > 1)} like {self.like} ({self.shape}){where}"
        return f"{nodes} from {self.source}" if self.source else nodes


class Remedy(_AnswerPart, kw_only=True):
    """A change that was checked: the scenario was simulated again with it, and the finding went."""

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
    replicas: int  # The workload's pods today, Pending ones included.
    lost: int
    serving: int  # Ready pods on other nodes.
    replaced: int  # Replacements that come by themselves and find a node, at worst.
    pending: int  # Pods that find no node, at worst.
    likely_pending: int
    already_pending: int
    unreplaced: int  # Lost pods that get no replacement until somebody steps in.
    preempted: int  # Running pods that may be evicted for others, at worst.
    goes_down: bool
    recovers: bool  # Whether it recovers on today's nodes. The pod counts are for those too.
    recovery: RecoveryKind
    depends_on_order: bool
    reasons: list[str]
    requirement: str
    must_serve: int
    must_recover: bool
    kept_serving: int  # The fewest pods that serve at any time, after budgets and preemption.
    misses: list[str]  # How the workload falls short of its requirement.
    passes: bool
    # The time from the start of an outage until the last replacement is created.
    recovery_seconds: int | None = None
    remedy: Remedy | None = None
    stock_pending: int | None = None  # Only in an answer for a cluster with Ballast.
    ballast_pending: int | None = None  # Set only if the scenario has `with_ballast`.
    surges: bool = False  # In a drain, Ballast holds an eviction until the pod is replaced.
    surge_would_help: bool = False  # --surge-evictions would remove its gap in service.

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
        """The workload's requirement in a few words."""
        serving = [f"{self.must_serve} serving"] if self.must_serve else []
        return ", ".join(serving + ["to recover"] * self.must_recover) or "nothing"

    @property
    def is_worth_showing(self) -> bool:
        """False for a DaemonSet that loses only the pods of the lost nodes, as every one does."""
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
    surge_would_help: bool = False  # --surge-evictions would remove this blocker.


class LossTotals(_AnswerPart, kw_only=True):
    """The totals of a scenario. The first three count pods, and the others count workloads."""

    lost: int
    pending: int
    likely_pending: int
    down: int
    not_recovering: int
    needing_nodes: int  # Of `not_recovering`, those that recover if the cloud has capacity.
    failing: int  # The workloads that miss their requirement.


class Scenario(_AnswerPart, kw_only=True):
    name: str
    nodes: list[str]
    survives: bool
    totals: LossTotals
    workloads: list[WorkloadOutcome]  # The workloads that lose a pod or may, worst first.
    blockers: list[Blocker] = []
    notes: list[Blocker] = []  # What would block another kind of drain, but not this one.
    stock: LossTotals | None = None
    # Set only if pods wait that Ballast does not steer today.
    with_ballast: LossTotals | None = None
    recovery_seconds: int | None = None  # The time of the slowest workload.
    new_nodes: list[NewNodes] = []  # The most nodes that an autoscaler would have to add.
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
    survives: bool  # This is also false if anything is unreadable, skipped or invalid.
    stock: bool
    installation: str  # Why the answer is for a cluster with Ballast, or without.
    scenarios: list[Scenario]
    waived: list[Waiver]
    invalid: list[InvalidRequirement]
    unreadable: list[str]
    skipped: list[Failure]
    assumptions: list[str]
