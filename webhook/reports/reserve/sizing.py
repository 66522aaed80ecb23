"""Finds the room to keep, and the nodes to add, with which what-if passes every loss.

The kept room must be enough by itself, because an autoscaler may take away all other free room. But
a new node is asked for only if today's nodes fall short even with all of their free room.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from math import floor

from webhook.api.errors import InvalidInput
from webhook.api.requests import Amounts
from webhook.cluster.view import ClusterView
from webhook.reports.installation import FoundInstallation
from webhook.reports.reserve.needs import LossNeeds, Need, Stranded, needs_after
from webhook.reports.reserve.packing import Packing
from webhook.reports.reserve.shapes import Shapes
from webhook.reports.reserve.trials import Selects, Trials
from webhook.reports.whatif.displacement import WorkloadKey
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.reports.whatif.new_nodes import trimmed, with_nodes

MAX_DOMAINS = 100  # The loss of each domain is simulated several times.
# The scheduler does not pack pods tightly, so they need more room than their sum. These margins are
# tried in turn. In a large cluster each try takes seconds, so the steps are wider there.
_MARGINS = (0, 0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5, 2.5)
_WIDE_MARGINS = (0.05, 0.25, 0.5, 1, 2.5)
_LARGE = 3000  # In pods.
_NO_ROOM_HELPS = "no amount of room gives it a node in every order of scheduling"


class UnusableKey(InvalidInput):
    """No reserve can be kept for this key."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class Reserve:
    key: str
    view: ClusterView  # With the new nodes.
    losses: list[LossNeeds]
    short: dict[str, dict[WorkloadKey, int]]  # By lost domain: Pending pods on today's nodes.
    kept: dict[str, Amounts]  # By node, new ones included.
    added: dict[str, str]  # The node that each new one is like.
    protected: int  # The number of protected workloads.
    losses_simulated: int  # How many simulations it took to find this reserve.

    def domain_of(self, name: str) -> str:
        node = self.view.nodes.get(self.added.get(name, name))
        return node.labels.get(self.key, "") if node else ""


def domains_to_lose(view: ClusterView, key: str) -> list[Disruption]:
    try:
        every = losses(view.nodes, key)
    except InvalidInput as error:
        raise UnusableKey("NoSuchKey", str(error)) from None
    if len(every) == 1:
        message = f"the only domain is {every[0].name}, so its pods have nowhere to go"
        raise UnusableKey("SingleDomain", message)
    if len(every) > MAX_DOMAINS:
        message = f"{key} has {len(every):,} values, and a reserve covers at most {MAX_DOMAINS}"
        raise UnusableKey("TooManyDomains", message)
    return every


def size_reserve(
    view: ClusterView, key: str, selects: Selects, ballast: FoundInstallation
) -> Reserve:
    every = domains_to_lose(view, key)
    return _Sizing(Trials(view, selects, ballast), key, every).run()


class _Sizing:
    def __init__(self, trials: Trials, key: str, every: list[Disruption]) -> None:
        self._trials, self._key, self._view = trials, key, trials.view
        self._is_large = len(self._view.pods) > _LARGE
        priorities = [pod.placement.priority for pod in trials.protected.values()]
        self._shapes = Shapes(trials.view, key, min(priorities, default=0))
        self._losses = [needs_after(each, trials, self._shapes) for each in every]
        self._at_risk = sorted(
            (each for each in self._losses if each.needs), key=lambda each: -each.cpu.total()
        )
        self._margins: dict[str, list[Need]] = {}  # By lost domain.
        self._short: dict[str, dict[WorkloadKey, int]] = {}  # By lost domain.

    def run(self) -> Reserve:
        while (packing := self._enough_room()) is None:
            self._margins.clear()
        for each in self._at_risk:
            if each.domain not in self._short:
                self._short[each.domain] = self._shortfall(self._view, each)
        asked = Counter(packing.added.values())
        if (order := self._fewest(asked)) != asked:
            packing = self._packed(order)
        return Reserve(
            key=self._key,
            view=packing.view,
            losses=self._losses,
            short={domain: short for domain, short in self._short.items() if short},
            kept=packing.kept(),
            added=packing.added,
            protected=len(self._trials.protected),
            losses_simulated=self._trials.losses_simulated,
        )

    def _packed(self, order: Counter[str] | None = None) -> Packing:
        packing = Packing(self._view, self._key, self._shapes, self._at_risk, order)
        for each in self._at_risk:
            packing.cover(each.domain, each.needs + self._margins.get(each.domain, []))
        return packing

    def _enough_room(self) -> Packing | None:
        """Add margins until every loss passes. None means that some pods were given up on."""
        shares: tuple[float, ...] = _WIDE_MARGINS if self._is_large else _MARGINS
        self._margins = {e.domain: list(_scaled(e.needs, shares[0])) for e in self._at_risk}
        packing = self._packed()
        for index, each in enumerate(self._at_risk):
            short, singles = self._shortfall(packing.closed(), each), list[Need]()
            # Losses are much alike. In a large cluster, those still to come get the same margin.
            alike = self._at_risk[index:] if self._is_large else [each]
            for at, share in enumerate(shares[1:] if short else (), 1):
                singles += self._one_more(each, short, packing)
                for other in alike:
                    margin = list(_scaled(self._near(other, short), share))
                    self._margins[other.domain] = margin = singles * (other is each) + margin
                    packing.cover(other.domain, other.needs + margin)
                if not (short := self._shortfall(packing.closed(), each)):
                    shares = shares[at:] if self._is_large else shares
                    break
            if short and (short := self._shortfall(packing.view, each)):
                for key, pods in short.items():
                    each.excused[key] += pods
                    each.stranded[key] = Stranded(each.excused[key], _NO_ROOM_HELPS)
                return None
            if not packing.added:
                self._short[each.domain] = {}
        return packing

    def _shortfall(self, view: ClusterView, each: LossNeeds) -> dict[WorkloadKey, int]:
        for loss in each.forms:
            if short := Counter(self._trials.pending(view, loss)) - each.excused:
                return dict(short)
        return {}

    def _one_more(
        self, each: LossNeeds, short: Iterable[WorkloadKey], packing: Packing
    ) -> Iterator[Need]:
        """In each domain, one more of the largest pod that is short in each pool."""
        pods = sorted((self._trials.protected[k].replacement() for k in short), key=packing.size)
        for pod in {self._shapes.node_rules(pod): pod for pod in pods}.values():
            domains = self._shapes.models(pod).keys() - {each.domain}
            yield from (Need(pod, 1, (domain,)) for domain in sorted(domains))

    def _near(self, each: LossNeeds, short: Iterable[WorkloadKey]) -> list[Need]:
        """The needs that compete with these workloads for nodes."""
        reach, pods = self._shapes.reach, (self._trials.protected[key] for key in short)
        reaches = {id(mask): mask for mask in (reach(pod.replacement()) for pod in pods)}.values()
        return [need for need in each.needs if any((reach(need.pod) & r).any() for r in reaches)]

    def _fewest(self, order: Counter[str]) -> Counter[str]:
        """The new nodes that are needed even when all free room counts."""
        uncovered = [each for each in self._at_risk if self._short[each.domain]]

        @cache
        def is_enough(counts: tuple[tuple[str, int], ...]) -> bool:
            view = with_nodes(self._view, dict(counts))
            return not any(self._shortfall(view, each) for each in uncovered)

        if not (uncovered and order):
            return Counter()
        if self._is_large:
            return order
        return Counter(trimmed(order, lambda fewer: is_enough(tuple(fewer.items()))))


def _scaled(needs: list[Need], share: float) -> Iterator[Need]:
    """This share of the pods. The fractions carry over among the needs of the same domains."""
    carried: dict[tuple[str, ...], float] = {}
    for need in needs:
        exact = need.pods * share + carried.get(need.domains, 0)
        carried[need.domains] = exact % 1
        if pods := floor(exact):
            yield need._replace(pods=pods, is_padding=True)
