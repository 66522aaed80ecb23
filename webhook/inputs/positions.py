"""Finds the line on which each object starts in its file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import yaml

_HELM_SOURCE = re.compile(r"^# Source: (\S+)", re.MULTILINE)


class Position(NamedTuple):
    file: str
    line: int = 1
    template: str = ""  # The chart's template, if `helm template` made the object.


def positions_in(text: str, source: str) -> dict[tuple[str, str, str], Position]:
    """Each object's position, by kind, namespace and name. The text must be known to parse."""
    found, previous_end = {}, 0
    with suppress(yaml.YAMLError):  # Several JSON values in a row are no YAML, for example.
        # Only JSON can have a tab in its indentation, and there a space means the same.
        for root in yaml.compose_all(text.replace("\t", " "), yaml.CSafeLoader):
            above = _HELM_SOURCE.findall(text[previous_end : root.start_mark.index])
            previous_end = root.start_mark.index
            for node in _objects(root):
                metadata = _child(node, "metadata")
                key = _text(node, "kind"), _text(metadata, "namespace"), _text(metadata, "name")
                found[key] = Position(source, node.start_mark.line + 1, "".join(above[-1:]))
    return found


def _objects(node: yaml.Node) -> Iterator[yaml.Node]:
    items = _child(node, "items") if _text(node, "kind").endswith("List") else node
    if isinstance(items, yaml.SequenceNode):
        for item in items.value:
            yield from _objects(item)
    else:
        yield node


def _child(node: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _text(node: yaml.Node | None, key: str) -> str:
    found = _child(node, key)
    return str(found.value) if isinstance(found, yaml.ScalarNode) else ""
