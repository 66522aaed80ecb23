"""Decodes hand-written YAML into typed records.

The API server sends clean JSON. A person leaves `nodeSelector:` empty, writes `version: 2` where a
string belongs, or quotes `replicas: "3"`. None of those is ambiguous, so each is corrected here.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from webhook.api.errors import InvalidInput

T = TypeVar("T")

_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def convert(value: Any, into: type[T], path: str = "") -> T:
    """Decode `value`, which is at the field `path`. An error names the field that is wrong."""
    try:
        return msgspec.convert(_corrected(value, _type_info(into)), into)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        field = (path + where.rstrip("`")).lstrip(".")
        problem = problem[0].lower() + problem[1:].replace(" | null", "").replace("`", "")
        raise InvalidInput(f"{field}: {problem}" if field else problem) from None


def _corrected(value: Any, expected: inspect.Type) -> Any:
    match expected, value:
        case inspect.UnionType(types=(only, inspect.NoneType())), _ if value is not None:
            return _corrected(value, only)
        case inspect.StructType(fields=fields), dict():
            return {
                each.encode_name: _corrected(value[each.encode_name], each.type)
                for each in fields
                if value.get(each.encode_name) is not None
            }
        case inspect.DictType(value_type=item), dict():
            return {_as_text(key): _corrected(each, item) for key, each in value.items()}
        case inspect.VarTupleType(item_type=item), list():
            return [_corrected(each, item) for each in value if each is not None]
        case inspect.StrType(), None | int() | float():
            return _as_text(value)
        case inspect.IntType(), str() | float() if re.fullmatch(r"-?\d{1,18}(\.0+)?", str(value)):
            return int(str(value).partition(".")[0])
        case inspect.BoolType(), "true" | "false":
            return value == "true"
    return value


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
