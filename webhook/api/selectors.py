"""Label selectors and node affinity, in one normal form.

Equal selectors compare and hash equal however they were written, so they can key a cache.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.objects import Expression, LabelSelector, NodeSelectorTerm

Labels = Mapping[str, str]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
# From Kubernetes 1.35, binding a pod copies these from its node onto the pod.
NODE_LABELS_OF_PODS = frozenset({ZONE, "topology.kubernetes.io/region"})
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?|", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


class Requirement(NamedTuple):
    """One test of one label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether the label's value, or its absence, passes."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def negated(self) -> "Requirement":
        """Of a label selector, which has no Gt or Lt."""
        return self._replace(operator=_OPPOSITES[self.operator])

    def __str__(self) -> str:
        match self.operator, self.values:
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case operator, (value,):
                return self.key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[operator] + value
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(NamedTuple):
    """Requirements that must all hold. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        for each in self.requirements:  # noqa: SIM110 (`all` takes twice as long)
            if not each.accepts(labels.get(each.key)):
                return False
        return True

    def requiring(self, labels: Labels) -> "Selector":
        """This selector, narrowed to objects that also have these labels."""
        return self.narrowed(Requirement(key, "In", (value,)) for key, value in labels.items())

    def narrowed(self, requirements: Iterable[Requirement]) -> "Selector":
        return _normal((*self.requirements, *requirements))

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


class NodeTerm(NamedTuple):
    """One alternative of a node affinity. `fields` can only test `metadata.name`."""

    labels: Selector
    fields: Selector = EVERYTHING

    def matches(self, name: str, labels: Labels) -> bool:
        return self.labels.matches(labels) and self.fields.matches({"metadata.name": name})


def selector_of(selector: LabelSelector | None) -> Selector:
    """Normalise a label selector. An absent one selects everything."""
    if selector is None:
        return EVERYTHING
    return _expressions(selector.match_expressions).requiring(selector.match_labels or {})


def node_selector_of(expressions: Iterable[Expression]) -> Selector:
    """Requirements on a node's labels, which may compare numbers too."""
    return _expressions(expressions, numeric=True)


def node_terms_of(terms: Iterable[NodeSelectorTerm] | None) -> tuple[NodeTerm, ...]:
    """The alternatives that can match. The scheduler lets an empty or broken term match no node."""
    alternatives = []
    for term in terms or ():
        if term.match_expressions or term.match_fields:
            try:
                labels = _expressions(term.match_expressions, numeric=True)
                alternatives.append(NodeTerm(labels, _expressions(term.match_fields)))
            except InvalidInput:
                continue
    return tuple(alternatives)


_KEY = r"[A-Za-z0-9][\w./-]*"
_CLAUSE = re.compile(
    rf"""\s*(?: !\s*(?P<absent>{_KEY})
              | (?P<key>{_KEY}) (?: \s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)
                                  | \s+(?P<set>in|notin)\s*\((?P<values>[\w\s.,-]*)\) )?
         )\s*(?:,(?!\s*$)|$)""",
    re.ASCII | re.VERBOSE,
)


def parse_selector(text: str) -> Selector:
    """Read kubectl's `-l` syntax: `app=web,tier in (a,b),!canary`."""
    text, position, requirements = text.strip(), 0, []
    while position < len(text):
        clause = _CLAUSE.match(text, position)
        if clause is None:
            raise InvalidInput(
                f"cannot read the selector at {text[position : position + 40]!r}; "
                "write it like app=web,tier!=db"
            )
        requirements.append(_clause(clause))
        position = clause.end()
    return _normal(requirements)


def _clause(clause: re.Match[str]) -> Requirement:
    if clause["absent"]:
        return Requirement(clause["absent"], "DoesNotExist")
    operator = "NotIn" if clause["sign"] == "!=" or clause["set"] == "notin" else "In"
    if clause["sign"]:
        return Requirement(clause["key"], operator, (clause["value"],))
    if clause["set"]:
        values = {value.strip() for value in clause["values"].split(",")}
        return Requirement(clause["key"], operator, tuple(sorted(values)))
    return Requirement(clause["key"], "Exists")


def _expressions(expressions: Iterable[Expression] | None, numeric: bool = False) -> Selector:
    return _normal(_requirement(expression, numeric) for expression in expressions or ())


def _requirement(expression: Expression, numeric: bool) -> Requirement:
    values = tuple(sorted(set(expression.values or ())))
    match expression.operator:
        case "In" | "NotIn":
            fault = "" if values else "needs at least one value"
        case "Exists" | "DoesNotExist":
            fault = "takes no values" if values else ""
        case "Gt" | "Lt" if numeric:
            fault = (
                "" if len(values) == 1 and _INTEGER.fullmatch(values[0]) else "needs one integer"
            )
        case _:
            fault = "is not one of In, NotIn, Exists and DoesNotExist"
    if fault:
        raise InvalidInput(f"operator {expression.operator!r} on {expression.key!r} {fault}")
    return Requirement(expression.key, expression.operator, values)


def _normal(requirements: Iterable[Requirement]) -> Selector:
    return Selector(tuple(sorted(set(requirements))))
