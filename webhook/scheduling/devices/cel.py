"""Evaluates a device selector, with the functions that Kubernetes adds to CEL.

Only `selection` imports this, and only when there is a selector to evaluate.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from threading import Lock
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from webhook.api.dra import Attribute
from webhook.api.errors import InvalidInput
from webhook.api.memo import Memo
from webhook.api.quantity import NANOS, parse_nanos
from webhook.cluster.device_records import Device
from webhook.scheduling.devices.unknown import NotModelled

# The CEL library has no way to add a type. So a quantity or a version is a list of its kind and its
# canonical text. Such lists are equal when they should be, and as in Kubernetes they have no `<`.
_Tagged = Sequence[Any]
_QUANTITY, _VERSION = "quantity", "semver"

_SEMVER = re.compile(r"((?:(?:0|[1-9]\d*)\.){2}(?:0|[1-9]\d*))(-[\w.-]+)?(?:\+[\w.-]+)?", re.ASCII)
_DOMAINS = re.compile(r"""\.(?:attributes|capacity)\s*\[\s*["']([^"']+)["']\s*]""")
_WHOLE_MAP = re.compile(r"\.(?:attributes|capacity)\b(?!\s*\[)")
_FIELDS = re.compile(r"""\.(?:attributes|capacity)\[["']([\w.-]+)["']]\.\??(\w+)\b(?!\s*\()""")
_lock = Lock()
_verdicts: Memo[tuple[object, ...], bool] = Memo(10_000)


def matches(expression: str, device: Device) -> bool:
    """Whether a device matches a selector.

    Results are cached by the fields that the selector reads, since thousands of devices differ only
    in other fields, such as their serial number.
    """
    if (names := _names_read(expression)) is None:
        return _evaluate(expression, device)
    read = ((device.attributes.get(name), device.capacity.get(name)) for name in names)
    key = expression, device.pool[0], device.is_divisible, *read
    known = _verdicts.get(key)
    return _verdicts.keep(key, _evaluate(expression, device)) if known is None else known


@lru_cache(maxsize=256)
def _names_read(expression: str) -> tuple[str, ...] | None:
    """The full names of the attributes and capacities that a selector reads. None means any."""
    found = _FIELDS.findall(expression)
    is_all = len(found) == len(re.findall("attributes|capacity", expression))
    is_spelt_out = not re.search(r"\bdevice\b(?!\.\w)", expression)
    return tuple(f"{domain}/{name}" for domain, name in found) if is_all and is_spelt_out else None


def _evaluate(expression: str, device: Device) -> bool:
    with _lock:
        program = _compiled(expression)
        if isinstance(program, str):
            raise NotModelled(program)
        result = program.eval(data={"device": _seen_by(expression, device)})
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        problem = result.value() if result.type() == cel.Type.ERROR else "it is not true or false"
    raise NotModelled(f"it fails on {device}: {_plain(problem)}")


@lru_cache(maxsize=256)
def _compiled(expression: str) -> cel.Expression | str:
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return _plain(str(error))


def _plain(message: str) -> str:
    return re.sub(
        r"^([A-Z_]+: )+(<input>:[\d:-]+ )?| \(in container.*", "", message.partition("\n")[0]
    )[:200]


def _seen_by(expression: str, device: Device) -> dict[str, Any]:
    # A domain that the device lacks reads as an empty map, but is not `in` the outer one.
    named = () if _WHOLE_MAP.search(expression) else _DOMAINS.findall(expression)
    seen: dict[str, Any] = {"driver": device.pool[0]}
    if "attributes" in expression:
        values = ((name, _value(each)) for name, each in device.attributes.items())
        seen["attributes"] = _by_domain(values, named)
    if "capacity" in expression:
        amounts = ((name, _quantity(nanos)) for name, nanos in device.capacity.items())
        seen["capacity"] = _by_domain(amounts, named)
    return seen | {"allowMultipleAllocations": device.is_divisible}


def _by_domain(values: Iterable[tuple[str, object]], named: Iterable[str]) -> dict[str, Any]:
    domains: dict[str, dict[str, object]] = {domain: {} for domain in named}
    for qualified, value in values:
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _version(attribute.version) if _SEMVER.fullmatch(attribute.version) else None
    scalars = (attribute.string, attribute.integer, attribute.boolean)
    return next((each for each in scalars if each is not None), None)


def _quantity(nanos: int) -> _Tagged:
    return [_QUANTITY, str(nanos)]


def _version(text: str) -> _Tagged:
    if (match := _SEMVER.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not a semantic version")
    return [_VERSION, match[1] + (match[2] or "")]


def _text(value: _Tagged, kind: str) -> str:
    found, text = value
    if found != kind:
        raise ValueError(f"a {found} is not a {kind}")
    return str(text)


def _nanos(value: _Tagged | int) -> int:
    return value * NANOS if isinstance(value, int) else int(_text(value, _QUANTITY))


def _precedence(version: _Tagged) -> tuple[Any, ...]:
    """A version's sort key. A release follows its pre-releases, and words follow numbers."""
    numbers, _, early = _text(version, _VERSION).partition("-")
    parts = [(0, int(each), "") if each.isdecimal() else (1, 0, each) for each in early.split(".")]
    return *map(int, numbers.split(".")), not early, parts


def _compare(left: _Tagged, right: _Tagged) -> int:
    key: Callable[[_Tagged], Any] = _nanos if left[0] == _QUANTITY else _precedence
    return int(key(left) > key(right)) - int(key(left) < key(right))


def _is_quantity(text: str) -> bool:
    try:
        parse_nanos(text)
    except InvalidInput:
        return False
    return True


def _as_integer(value: _Tagged) -> int:
    whole, fraction = divmod(_nanos(value), NANOS)
    if fraction:
        raise ValueError("the quantity is not an integer")
    return whole


@cache
def _environment() -> cel.Env:
    types = cel.Type
    tagged, text, truth, number = types.List(types.STRING), types.STRING, types.BOOL, types.INT

    def function(name: str, result: cel.Type, run: Callable[..., Any]) -> cel.FunctionDecl:
        return cel.FunctionDecl(name, [cel.Overload(name, result, [text], impl=run)])

    def method(
        name: str, result: cel.Type, run: Callable[..., Any], *argument: cel.Type
    ) -> cel.FunctionDecl:
        signatures = [[tagged, each] for each in argument] or [[tagged]]
        overloads = (
            cel.Overload(f"{name}{n}", result, s, True, run) for n, s in enumerate(signatures)
        )
        return cel.FunctionDecl(name, list(overloads))

    return cel.NewEnv(
        variables={"device": types.Map(text, types.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            function("quantity", tagged, lambda written: _quantity(parse_nanos(written))),
            function("isQuantity", truth, _is_quantity),
            function("semver", tagged, _version),
            function("isSemver", truth, lambda written: bool(_SEMVER.fullmatch(written))),
            method("compareTo", number, _compare, tagged),
            method("isGreaterThan", truth, lambda a, b: _compare(a, b) > 0, tagged),
            method("isLessThan", truth, lambda a, b: _compare(a, b) < 0, tagged),
            method("add", tagged, lambda a, b: _quantity(_nanos(a) + _nanos(b)), tagged, number),
            method("sub", tagged, lambda a, b: _quantity(_nanos(a) - _nanos(b)), tagged, number),
            method("asInteger", number, _as_integer),
            method("asApproximateFloat", types.DOUBLE, lambda a: _nanos(a) / NANOS),
            method("major", number, lambda version: _precedence(version)[0]),
            method("minor", number, lambda version: _precedence(version)[1]),
            method("patch", number, lambda version: _precedence(version)[2]),
        ],
    )
