"""Turns a plan into Nodes and Pods, which `--verify` gives to a real scheduler in a sandbox.

A pod keeps the rules that the plan took into account. It has no volumes, no priority, and no
constraint over a label that planned nodes lack, because the sandbox could not honour those.
"""

from typing import Any

from webhook.api.quantity import format_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import HOSTNAME, LABEL_VALUE, NOTHING, ZONE, Selector
from webhook.cluster.placement import AffinityTerm, Constraint
from webhook.planner.fleet import Offer
from webhook.planner.workload import Replicas

Json = dict[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node_manifest(name: str, offer: Offer, zone: str) -> Json:
    """A Node for an offer.

    A catalogue may give a type a name that is not a valid label value. No pod can select such a
    label, so it is left out.
    """
    labels = {ZONE: zone, **offer.labels, HOSTNAME: name}
    amounts = _quantities(offer.allocatable)
    return {
        "metadata": {
            "name": name,
            "labels": {key: value for key, value in labels.items() if LABEL_VALUE.fullmatch(value)},
        },
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def daemon_manifest(name: str, daemon: Replicas, node: str) -> Json:
    return _pod(name, daemon, {"nodeName": node})


def pod_manifest(name: str, group: Replicas) -> Json:
    avoided = [
        _term(each)
        for each in group.placement.anti_affinity
        if each.key in (HOSTNAME, ZONE) and each.selector != NOTHING
    ]
    affinity: Json = {"podAntiAffinity": {_REQUIRED: avoided}}
    if all(term.requirements for term in group.node_selectors):
        terms = list(map(_label_selector, group.node_selectors))
        affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}
    spread = [
        _spread(
            each, counted.selector.requiring(group.labels) if counted.owner else counted.selector
        )
        for each, counted in group.spreads
        if counted and each.key in (HOSTNAME, ZONE)
    ]
    return _pod(name, group, {"affinity": affinity, "topologySpreadConstraints": spread})


def _term(term: AffinityTerm) -> Json:
    fields = {"topologyKey": term.key, "labelSelector": _label_selector(term.selector)}
    namespaces = term.namespace_selector and _label_selector(term.namespace_selector)
    return fields | {"namespaces": term.namespaces, "namespaceSelector": namespaces}


def _label_selector(selector: Selector) -> Json:
    return {"matchExpressions": [each._asdict() for each in selector.requirements]}


def _spread(constraint: Constraint, counted: Selector) -> Json:
    """A SpreadPolicy's rule is written as a constraint too, since the sandbox runs no Ballast."""
    return {
        "topologyKey": constraint.key,
        "maxSkew": constraint.max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if constraint.hard else "ScheduleAnyway",
        "labelSelector": _label_selector(counted),
        "minDomains": constraint.min_domains if constraint.hard else None,
        "nodeAffinityPolicy": "Honor" if constraint.honor_affinity else "Ignore",
    }


def _pod(name: str, group: Replicas, spec: Json) -> Json:
    amounts = _quantities({key: value for key, value in group.requests.items() if key != "pods"})
    container = {
        "name": "main",
        "image": "pause",
        "resources": {"requests": amounts, "limits": amounts},
        "ports": [
            {"containerPort": number, "hostPort": number, "protocol": protocol, "hostIP": address}
            for number, protocol, address in group.placement.host_ports
        ],
    }
    metadata = {"name": name, "namespace": group.record.namespace, "labels": group.labels}
    return {"metadata": metadata, "spec": {"containers": [container], **spec}}


def _quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}
