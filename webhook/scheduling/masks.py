"""Which nodes a pod's selectors, affinity and tolerations let it onto.

Results are remembered until a node changes, and shared: never write to one.
"""

from collections.abc import Iterable

import numpy as np

from webhook.api.objects import Toleration
from webhook.api.selectors import EVERYTHING, NodeTerm, Requirement, Selector
from webhook.cluster.columns import Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import NodeRules
from webhook.scheduling import taints


def labelled(nodes: NodeTable, selector: Selector) -> Mask:
    """The nodes that match a label selector."""

    def compute() -> Mask:
        mask = nodes.present.copy()
        for requirement in selector.requirements:
            mask &= _meeting(nodes, requirement)
        return mask

    return nodes.derived((labelled, selector), compute)


def having(nodes: NodeTable, keys: Iterable[str]) -> Mask:
    return labelled(nodes, Selector(tuple(Requirement(key, "Exists") for key in sorted(keys))))


def in_any(nodes: NodeTable, terms: tuple[NodeTerm, ...]) -> Mask:
    """The nodes that match at least one term."""

    def compute() -> Mask:
        mask = np.zeros(nodes.size, np.bool_)
        for term in terms:
            mask |= labelled(nodes, term.labels) & _named(nodes, term.fields)
        return mask

    return nodes.derived((in_any, terms), compute)


def selected(nodes: NodeTable, rules: NodeRules) -> Mask:
    """The nodes that match the node selector and the required node affinity."""
    mask = labelled(nodes, EVERYTHING.requiring(dict(rules.selector)))
    return mask if rules.terms is None else mask & in_any(nodes, rules.terms)


def tolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.derived(
        (tolerated, tolerations),
        lambda: nodes.present & nodes.taints.where(lambda on: taints.admits(on, tolerations)),
    )


def open_to(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    """The nodes whose taints and cordon let the pod in."""
    mask = tolerated(nodes, tolerations)
    return mask if taints.tolerates(tolerations, taints.CORDON) else mask & ~nodes.cordoned


def schedulable(nodes: NodeTable, rules: NodeRules) -> Mask:
    """The nodes that the scheduler would consider. It knows readiness only through taints."""
    return nodes.derived(
        (schedulable, rules), lambda: selected(nodes, rules) & open_to(nodes, rules.tolerations)
    )


def _meeting(nodes: NodeTable, requirement: Requirement) -> Mask:
    column = nodes.label(requirement.key)
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return ~column.among((None,))
        case "DoesNotExist":
            return column.among((None,))
    return column.where(requirement.accepts)


def _named(nodes: NodeTable, fields: Selector) -> Mask:
    mask = nodes.present.copy()
    for requirement in fields.requirements:
        named = np.zeros(nodes.size, np.bool_)
        named[[nodes.row_of[name] for name in requirement.values if name in nodes.row_of]] = True
        mask &= named if requirement.operator == "In" else ~named
    return mask
