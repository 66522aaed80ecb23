"""YAML and JSON text as plain values, at a bounded cost and with errors that give a position."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from webhook.api.errors import InvalidInput

# A CRD's schema, the deepest object in common use, nests about 40 levels. libyaml's composer
# recurses on the C stack, so the depth is checked on the event stream before it runs.
MAX_DEPTH = 100
# The most values that YAML aliases may add to a file. Nine lines of aliases could otherwise expand
# to a billion values.
MAX_ALIASED_VALUES = 1_000_000

_SPACE = re.compile(r"\s*")


class _Loader(yaml.CSafeLoader):
    """libyaml, which unlike PyYAML's own scanner accepts a tab at the end of a line."""


def _text(_: _Loader, node: yaml.ScalarNode) -> str:
    return str(node.value)


def _float(_: _Loader, node: yaml.ScalarNode) -> float | str:
    """Read a float, unless that would change its text. For example, `1.10` may be a version."""
    text = str(node.value)
    exact = re.fullmatch(r"-?\d+\.\d+", text) and repr(float(text)) == text
    return float(text) if exact else text


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _text)
_Loader.add_constructor("tag:yaml.org,2002:value", _text)
_Loader.add_constructor("tag:yaml.org,2002:float", _float)


def parse_documents(text: str, source: str) -> list[Any]:
    """Parse a YAML stream, or JSON values one after another. Empty documents are left out."""
    documents = _json_values(text) if text.lstrip()[:1] in ("{", "[") else None
    if documents is None:
        try:
            _check_cost(text)
            documents = list(yaml.load_all(text, _Loader))
        except yaml.MarkedYAMLError as error:
            raise InvalidInput(f"{source}: {_explain(error, text)}") from None
        except (yaml.YAMLError, ValueError, KeyError) as error:
            reason = str(error).partition("\n")[0][:100]
            raise InvalidInput(f"{source} is not valid YAML: {reason}") from None
    return [document for document in documents if document is not None]


def _json_values(text: str) -> list[Any] | None:
    """Parse JSON values, or return None so that the caller tries YAML, which has better errors."""
    decoder, values, position = json.JSONDecoder(), [], 0
    text = text.strip()
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            values.append(value)
            space = _SPACE.match(text, end)
            position = space.end() if space else end
        if re.search(r"\\u[dD]", text):
            # Python accepts half of a surrogate pair, but cannot print it. Encoding raises an error
            # here, and libyaml then refuses the text.
            json.dumps(values, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return values


@dataclass
class _Collection:
    """A mapping or sequence whose end has not been reached."""

    anchor: str | None
    values_before: int
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)


def _check_cost(text: str) -> None:
    """Refuse deep nesting, alias bombs, and two objects run together without `---`."""
    stack: list[_Collection] = []
    sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.anchor] = values - closed.values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if len(stack) == 1:
            _check_top_level_key(stack[0], event)
        if isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in stack):
                raise _refusal("an alias refers to the value that contains it", event)
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
            if aliased > MAX_ALIASED_VALUES:
                raise _refusal(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values", event)
            continue
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(event.anchor, values, type(event) is yaml.MappingStartEvent))
            if len(stack) > MAX_DEPTH:
                raise _refusal(f"values are nested more than {MAX_DEPTH} deep", event)
        values += 1


def _check_top_level_key(root: _Collection, event: yaml.NodeEvent) -> None:
    """Refuse a repeated top-level key. YAML would keep the last one, and so drop a whole object."""
    if root.is_mapping and root.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
        if event.value in root.keys:
            raise _refusal(f"{event.value[:40]!r} appears twice; separate objects with ---", event)
        root.keys.add(event.value)
    root.children += 1


def _refusal(problem: str, event: yaml.Event) -> yaml.MarkedYAMLError:
    mark: Any = event.start_mark
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return str(error.problem)
    line = "".join(text.split("\n", mark.line + 1)[mark.line : mark.line + 1])
    hint = ""
    if "{{" in line:
        hint = "; if this is a Helm chart, render it with `helm template` first"
    elif re.match(r" *\t", line):
        hint = "; indent with spaces, not tabs"
    elif line.startswith("```"):
        hint = "; remove the Markdown fence"
    elif re.match(r"pods: +pod\(", line):
        hint = "; put the expression on the next line, after `pods: |`"
    elif "\xa0" in text:
        hint = "; replace the no-break spaces with plain ones"
    return f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}{hint}"
