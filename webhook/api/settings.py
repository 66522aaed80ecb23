"""The cluster-wide switches of `ballast serve`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from webhook.api.names import DEFAULT_NAME, DEFAULT_NAMESPACE
from webhook.api.selectors import Selector, parse_selector

DEFAULT_NAMESPACES = "kubernetes.io/metadata.name notin (kube-system,ballast-system)"


class Mode(StrEnum):
    OFF = "Off"
    AUDIT = "Audit"
    ENFORCE = "Enforce"


@dataclass(frozen=True)
class Settings:
    mode: Mode = Mode.ENFORCE
    rescue: bool = True
    deletion_costs: bool = True
    binding_guard: bool = True
    # Pods of any other scheduler follow rules that Ballast does not know.
    schedulers: frozenset[str] = frozenset(
        # GKE gives pods the last name by webhook. It is the default scheduler with other scores.
        {"default-scheduler", "ballast-scheduler", "gke.io/optimize-utilization-scheduler"}
    )
    # Where deletion costs are kept on existing pods. The webhook configuration picks the new ones.
    namespaces: Selector = parse_selector(DEFAULT_NAMESPACES)  # noqa: RUF009 (immutable)
    # In kube-system, which `namespaces` leaves out, the pods that have opted in.
    kube_system_pods: tuple[Selector, ...] = ()
    # Longer than Cluster Autoscaler's 10 s scan, so that it can claim a waiting pod first.
    rescue_after: float = 15.0
    rebalance: Mode = Mode.AUDIT
    rebalance_after: float = 300.0
    rebalance_at_once: int = 5  # In the whole cluster. A workload has one move at a time.
    surge_evictions: bool = False
    # Cluster Autoscaler tries an eviction every 10 s, and gives up on the node after two minutes.
    surge_timeout: float = 90.0
    reserve_shrink_after: float = 600.0
    # The most nodes that run nothing but a reserve: a number, or a share of those with workloads.
    reserve_cap: int | str = "150%"
    shared_storage: Path | None = None  # A mounted file system for the capacity report to measure.
    name: str = DEFAULT_NAME
    namespace: str = DEFAULT_NAMESPACE
    placeholder_image: str = "registry.k8s.io/pause:3.10"
    placeholder_pull_secrets: tuple[str, ...] = ()

    @property
    def autoscaler_deadline(self) -> float:
        """For an autoscaler to announce a node. Cluster Autoscaler grows one group in each scan."""
        return 4 * self.rescue_after

    @property
    def node_deadline(self) -> float:
        """For that node to take the pod. Karpenter too gives a launch five minutes."""
        return 20 * self.rescue_after

    @property
    def stockout_pause(self) -> float:
        """Before a domain that brought no node is asked again."""
        return 40 * self.rescue_after

    @property
    def may_move(self) -> bool:
        """Under `rebalance` Audit too, Ballast moves back the pods that it let past a rule."""
        return self.mode is Mode.ENFORCE and (
            self.rebalance is not Mode.OFF or self.surge_evictions
        )

    @property
    def holds_evictions(self) -> bool:
        return self.surge_evictions and self.mode is Mode.ENFORCE


DEFAULTS = Settings()
