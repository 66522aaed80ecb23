"""Node selectors and required node affinity.

Masks are cached until a node changes. They are shared, so never write to one.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.selectors import EVERYTHING, NodeTerm, Requirement, Selector
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import NodeRules
from webhook.cluster.tally import NODE_NAME
from webhook.scheduling.verdicts import Obstacle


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


def alternatives(rules: NodeRules) -> tuple[NodeTerm, ...]:
    """The same rules as terms, of which a node must match one. They serve for future nodes."""
    terms = (NodeTerm(EVERYTHING),) if rules.terms is None else rules.terms
    return tuple(
        term._replace(labels=term.labels.requiring(dict(rules.selector))) for term in terms
    )


def obstacles(nodes: NodeTable, rules: NodeRules) -> Iterator[Obstacle]:
    def unmatched(row: int) -> str:
        labels = node.labels if (node := nodes.records[row]) else {}
        lacking = (f"{key}={value}" for key, value in rules.selector if labels.get(key) != value)
        return f"lacks {listed}" if (listed := ", ".join(lacking)) else "matches no affinity term"

    yield Obstacle("node selector or affinity", ~selected(nodes, rules), unmatched)


def reached_by(nodes: NodeTable, destination: Pairs) -> Mask:
    """The nodes that a pod with this node selector, or this nominated node, may land on.

    The mask is not cached. With a destination for each node, such masks would push everything else
    out of the cache.
    """
    if destination and destination[0][0] == NODE_NAME:
        return _named(nodes, EVERYTHING.requiring(dict(destination)))
    mask = nodes.present.copy()
    for key, value in dict(destination).items():
        column = nodes.label(key)
        mask &= column.codes == column.code_of.get(value, -1)
    return mask


def beside(nodes: NodeTable, key: str, rows: Counts | Mask) -> Mask:
    """The nodes that share a label's value with any of these rows."""
    column = nodes.label(key)
    taken = np.zeros(len(column.values), np.bool_)
    taken[column.codes[rows]] = True
    taken[0] = False
    return taken[column.codes]


def names_each_node(nodes: NodeTable, key: str) -> bool:
    """Whether every node has a value of its own for a label, as for the hostname."""

    def compute() -> bool:
        codes = nodes.label(key).codes[nodes.present]
        return bool(codes.all()) and len(np.unique(codes)) == len(codes)

    return nodes.derived((names_each_node, key), compute)


def could_select(rules: NodeRules, key: str, value: str) -> bool:
    """Whether the pod's required affinity could accept a node that does not exist yet."""
    return rules.terms is None or any(
        not term.fields.requirements
        and all(each.accepts(value) for each in term.labels.requirements if each.key == key)
        for term in rules.terms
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
