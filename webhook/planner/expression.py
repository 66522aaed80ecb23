"""kubesurvival's language for pods.

    sum     = product ("+" product)*
    product = whole numbers and exactly one factor, joined by "*"
    factor  = "(" sum ")" | "pod" "(" [key ":" value ("," key ":" value)* [","]] ")"

Replicas are multiplied, never expanded, so a large count costs nothing.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.quantity import parse_nanos
from webhook.planner.workload import MAX_PODS

RESOURCES = {"cpu": "cpu", "memory": "memory", "gpu": "nvidia.com/gpu"}

# Each level of brackets takes two stack frames, and Python allows a thousand.
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\#[^\n]*)
      | (?P<number>[0-9][0-9A-Za-z.]*)
      | (?P<string>"[^"\n]*"|'[^'\n]*')
      | (?P<word>\w+)
      | (?P<symbol>.)""",
    re.VERBOSE,
)

# The keys and quantities of one `pod(...)`, as written.
Shape = tuple[tuple[str, str], ...]


class ExpressionError(InvalidInput):
    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.offset = offset


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def parse_pods(text: str) -> Counter[Shape]:
    """How many pods there are of each shape. Raises SyntaxFault with an offset into `text`."""
    parser = _Parser(text)
    pods = parser.sum(depth=0)
    if parser.next.kind != "end":
        raise parser.expected("'+', '*' or the end")
    return +pods


def _tokens(text: str) -> Iterator[_Token]:
    end = 0
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "blank":
            end = match.end()
            yield _Token(str(match.lastgroup), match[0], match.start())
    yield _Token("end", "", end)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self.next = next(self._tokens)

    def sum(self, depth: int) -> Counter[Shape]:
        pods: Counter[Shape] = Counter()
        total = 0
        while True:
            start = self.next
            term = self._product(depth)
            pods.update(term)
            total = _bounded(total + term.total(), start)
            if not self._accept("+"):
                return pods

    def _product(self, depth: int) -> Counter[Shape]:
        start, times, pods = self.next, 1, None
        while True:
            if pods is not None or self.next.kind == "number":
                times = _bounded(times * self._count(), start)
            else:
                pods = self._factor(depth)
            if not self._accept("*"):
                break
        if pods is None:
            raise self.expected("'*' and the pods to repeat")
        return Counter({shape: count * times for shape, count in pods.items()})

    def _count(self) -> int:
        if not (self.next.kind == "number" and self.next.text.isdigit()):
            raise self.expected("a whole number")
        token = self._take()
        digits = token.text.lstrip("0") or "0"
        return _bounded(int(digits[:20]), token)

    def _factor(self, depth: int) -> Counter[Shape]:
        start = self.next
        if self._accept("("):
            if depth >= MAX_DEPTH:
                raise ExpressionError(
                    f"brackets are nested more than {MAX_DEPTH} deep", start.offset
                )
            pods = self.sum(depth + 1)
            self._require(")", "'+', '*' or ')'")
            return pods
        self._require("pod", "pod(...), '(' or a number")
        self._require("(", "'('")
        requests: dict[str, str] = {}
        while not self._accept(")"):
            self._request(requests)
            if self.next.text != ")":
                self._require(",", "',' or ')'")
        return Counter([tuple(sorted(requests.items()))])

    def _request(self, requests: dict[str, str]) -> None:
        if self.next.text not in RESOURCES:
            raise self.expected("cpu, memory, gpu or ')'")
        key = self._take()
        if key.text in requests:
            raise ExpressionError(f"{key.text} is given twice", key.offset)
        self._require(":", "':'")
        if self.next.kind not in ("number", "string"):
            raise self.expected('a quantity such as 2 or "500m"')
        value = self._take()
        quantity = requests[key.text] = value.text.strip("\"'")
        try:
            nanos = parse_nanos(quantity)
        except InvalidInput as error:
            raise ExpressionError(f"{key.text}: {error}", value.offset) from None
        if nanos < 0:
            raise ExpressionError(f"{key.text}: {quantity} is negative", value.offset)

    def expected(self, what: str) -> ExpressionError:
        found = repr(self.next.text[:40]) if self.next.text else "the end"
        return ExpressionError(f"expected {what}, but found {found}", self.next.offset)

    def _take(self) -> _Token:
        token, self.next = self.next, next(self._tokens)
        return token

    def _accept(self, text: str) -> bool:
        return self.next.text == text and bool(self._take())

    def _require(self, text: str, what: str) -> None:
        if not self._accept(text):
            raise self.expected(what)


def _bounded(count: int, where: _Token) -> int:
    if count > MAX_PODS:
        raise ExpressionError(f"this makes more than the limit of {MAX_PODS:,} pods", where.offset)
    return count
