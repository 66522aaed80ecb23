"""What a ReservePolicy's status and its gauges say."""

from collections.abc import Mapping
from typing import NamedTuple

from prometheus_client import Gauge

from webhook.api.names import some_of
from webhook.api.quantity import format_amount
from webhook.api.requests import Amounts
from webhook.api.reserve_policy import ReservePolicy
from webhook.api.timestamps import format_timestamp
from webhook.kube.client import Json
from webhook.kube.status import condition, validity
from webhook.reports.reserve.answer import ReserveAnswer

_LISTED = 50

COVERED = Gauge(
    "ballast_reserve_covered",
    "1 if a ReservePolicy's pods would find a node after the loss of a domain.",
    ["policy", "domain", "mode"],
)
MISSING = Gauge(
    "ballast_reserve_missing_nodes",
    "Nodes that a domain lacks for a ReservePolicy.",
    ["policy", "domain", "mode"],
)


class Hindrance(NamedTuple):
    reason: str
    message: str


class Situation(NamedTuple):
    """All that a status is made of."""

    answer: ReserveAnswer | None
    fault: Hindrance | None  # Why there is no answer.
    hindrance: Hindrance | None  # Why the pods are not kept up with the answer.
    down: Mapping[str, float]  # Since when, by domain.
    held: Mapping[str, Amounts]  # By domain.
    unheld: list[str]  # The nodes whose room has no pod yet.
    has_autoscaler: bool


def status_of(policy: ReservePolicy, now: float, situation: Situation) -> Json:
    status, answer = validity(policy.generation, policy.error, now), situation.answer
    covered, held = _covered(situation), _held(situation)
    status["conditions"] += [
        condition("Covered", covered.reason == "Covered", *covered, now),
        condition("Held", held.reason == "Held", *held, now),
    ]
    domains: dict[str, Json] = {name: {"name": name, "covered": False} for name in situation.down}
    if answer:
        for each in answer.domains:
            domains[each.name] = {
                "name": each.name,
                "covered": each.covered and not (situation.down or answer.skipped),
                "reserve": _quantities(each.reserve),
                "held": _quantities(situation.held.get(each.name, {})),
                "missing": _quantities(each.missing),
                "nodesToAdd": list(map(str, each.nodes_to_add)),
            }
        status |= {
            "protectedWorkloads": answer.protected_workloads,
            "nodesToAdd": answer.nodes_to_add,
            "cannotFollow": list(map(str, answer.cannot_follow[:_LISTED])),
            "rivals": answer.rivals[:_LISTED],
        }
    for name, since in situation.down.items():
        domains[name]["downSince"] = format_timestamp(since)
    return status | {"domains": [domains[name] for name in sorted(domains)]}


class Gauges:
    def __init__(self) -> None:
        self._shown: set[tuple[str, str, str]] = set()

    def show(self, situations: Mapping[ReservePolicy, Situation]) -> None:
        """Set the gauges. A policy that has no answer gets one series, with an empty domain."""
        values = {}
        for policy, each in situations.items():
            mode, answer = "Audit" if policy.audit else "Enforce", each.answer
            if answer is None:
                values[policy.name, "", mode] = False, 0
                continue
            for domain in answer.domains:
                is_covered = domain.covered and not (each.down or answer.skipped)
                missing = sum(nodes.count for nodes in domain.nodes_to_add)
                values[policy.name, domain.name, mode] = is_covered, missing
        for labels in self._shown - values.keys():
            COVERED.remove(*labels)
            MISSING.remove(*labels)
        for labels, (is_covered, missing) in values.items():
            COVERED.labels(*labels).set(is_covered)
            MISSING.labels(*labels).set(missing)
        self._shown = set(values)


def _covered(situation: Situation) -> Hindrance:
    if down := list(situation.down):
        return Hindrance("Outage", f"{some_of(down)} is down, and a second loss is not planned for")
    if (answer := situation.answer) is None:
        return situation.fault or _STARTING
    if answer.skipped:
        return Hindrance("Unreadable", f"the reserve leaves out {answer.skipped[0]}")
    if short := [each.name for each in answer.domains if not each.covered]:
        return Hindrance("TooLittleRoom", f"pods would wait after the loss of {some_of(short)}")
    if not answer.protected_workloads:
        return Hindrance("NothingProtected", "the selectors match no workload that needs room")
    if stranded := len(answer.cannot_follow):
        return Hindrance("Covered", f"cannotFollow names the workloads left out: {stranded}")
    return Hindrance("Covered", "")


def _held(situation: Situation) -> Hindrance:
    if (answer := situation.answer) is None and not situation.down:
        return situation.fault or _STARTING
    if situation.hindrance or answer is None:
        return situation.hindrance or _STARTING
    if answer.nodes_to_add:
        nodes = some_of([str(nodes) for each in answer.domains for nodes in each.nodes_to_add])
        if situation.has_autoscaler:
            return Hindrance("WaitingForNodes", f"an autoscaler has yet to add {nodes}")
        return Hindrance("NodesToAdd", f"no autoscaler was found; add {nodes}")
    if situation.unheld:
        return Hindrance("Starting", f"no pause pod holds the room on {some_of(situation.unheld)}")
    return Hindrance("Held", "")


_STARTING = Hindrance("Starting", "the reserve has yet to be worked out")


def _quantities(room: Amounts) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in room.items()}
