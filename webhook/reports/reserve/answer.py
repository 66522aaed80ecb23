"""A reserve in figures, as `ballast whatif reserve -o json` prints it."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from webhook.api.names import some_of
from webhook.api.requests import Amounts
from webhook.cluster.reserve_pods import held_by_node, total
from webhook.kube.isolation import Failure
from webhook.reports.reserve.sizing import Reserve
from webhook.reports.whatif.answer import NewNodes
from webhook.reports.whatif.new_nodes import describe


class _Part(msgspec.Struct, rename="camel", kw_only=True):
    """Every part of the answer has its fields in camel case."""


class DomainReserve(_Part, kw_only=True):
    name: str
    covered: bool  # Whether today's nodes would take the protected pods after its loss.
    pending: int  # How many protected pods would find no node, in the worst order of scheduling.
    reserve: Amounts  # The room to keep in this domain, for the loss of any other.
    held: Amounts  # What pause pods hold in this domain today.
    missing: Amounts  # The part of the reserve that today's nodes lack.
    nodes_to_add: list[NewNodes]


class CannotFollow(_Part, kw_only=True):
    """A protected workload with pods that would not come back, however much room there were."""

    namespace: str
    kind: str
    name: str
    pods: int  # After the worst of the losses.
    domains: list[str]
    reason: str

    def __str__(self) -> str:
        pods = f"{self.pods} pod{'s' * (self.pods > 1)}"
        name = f"{self.namespace}/{self.kind.lower()}/{self.name}"
        return f"{name}, {pods} after the loss of {some_of(self.domains)}: {self.reason}"


class Saving(_Part, kw_only=True):
    """How much smaller the reserve would be if one workload gave way to the others."""

    namespace: str
    kind: str
    name: str
    reserve: Amounts
    nodes: int
    monthly_cost: float | None


class ReserveAnswer(_Part, kw_only=True):
    topology_key: str
    covered: bool
    protected_workloads: int
    reserve: Amounts
    nodes_to_add: int
    domains: list[DomainReserve]
    cannot_follow: list[CannotFollow]
    # Unprotected workloads whose pods could take the room first, and so are given room too.
    rivals: list[str]
    monthly_cost: float | None = None  # Of all the room, in USD.
    monthly_cost_of_new_nodes: float | None = None
    savings: list[Saving] = []
    unreadable: list[str] = []
    skipped: list[Failure] = []
    assumptions: list[str] = []


def answer_of(reserve: Reserve) -> ReserveAnswer:
    held = held_by_node(reserve.view.reserve_pods.values())
    missing = {name: room for name, room in reserve.kept.items() if name in reserve.added}
    kept, holding, lacking = (_by_domain(reserve, each) for each in (reserve.kept, held, missing))
    domains = []
    for name in (each.domain for each in reserve.losses):
        order = Counter(like for like in reserve.added.values() if reserve.domain_of(like) == name)
        domains.append(
            DomainReserve(
                name=name,
                covered=name not in reserve.short,
                pending=sum(reserve.short.get(name, {}).values()),
                reserve=total(kept.get(name, ())),
                held=total(holding.get(name, ())),
                missing=total(lacking.get(name, ())),
                nodes_to_add=describe(reserve.view, order),
            )
        )
    rivals = {key for each in reserve.losses for key in each.rivals}
    return ReserveAnswer(
        topology_key=reserve.key,
        covered=not reserve.short,
        protected_workloads=reserve.protected,
        reserve=total(reserve.kept.values()),
        nodes_to_add=len(reserve.added),
        domains=domains,
        cannot_follow=_cannot_follow(reserve),
        rivals=[f"{namespace}/{kind.lower()}/{name}" for namespace, kind, name in sorted(rivals)],
    )


def _by_domain(reserve: Reserve, rooms: Mapping[str, Amounts]) -> dict[str, list[Amounts]]:
    grouped: dict[str, list[Amounts]] = {}
    for node, room in rooms.items():
        grouped.setdefault(reserve.domain_of(node), []).append(room)
    return grouped


def _cannot_follow(reserve: Reserve) -> list[CannotFollow]:
    found: dict[tuple[str, str, str], CannotFollow] = {}
    for each in reserve.losses:
        for key, (pods, reason) in each.stranded.items():
            namespace, kind, name = key
            first = CannotFollow(
                namespace=namespace, kind=kind, name=name, pods=0, domains=[], reason=reason
            )
            row = found.setdefault(key, first)
            row.pods = max(row.pods, pods)
            row.domains.append(each.domain)
    return [found[key] for key in sorted(found)]
