"""kubesurvival's configuration files: candidate instance types, and pods as an expression."""

import re
from dataclasses import replace
from difflib import get_close_matches

from webhook.api.errors import InvalidInput
from webhook.api.objects import Container, Fields, Metadata, Pod, PodSpec, Resources
from webhook.cluster.pod_record import record_of
from webhook.inputs.manifests import Document
from webhook.planner.expression import RESOURCES, ExpressionError, Shape, parse_pods
from webhook.planner.workload import Inputs, Replicas, replicas_of

# This is about 25,000 terms, which take under a second to parse.
_MAX_LENGTH = 1 << 20

_KEYS = {(): ("nodes", "pods"), ("nodes",): ("aws",), ("nodes", "aws"): ("region", "instanceTypes")}


class _Aws(Fields, frozen=True):
    region: str = ""
    instance_types: tuple[str, ...] = ()


def is_configuration(document: Document) -> bool:
    return not document.kind and ("pods" in document.body or "nodes" in document.body)


def add_configuration(inputs: Inputs, document: Document, text: str) -> None:
    """Add the pods and instance types of one file. `text` is used to locate a syntax error."""
    aws = document.read(_Aws, "nodes", "aws")
    _refuse_unknown_keys(document)
    _refuse_stray_pods(document, text)
    expression = document.body.get("pods")
    if not isinstance(expression, str):
        raise document.error('pods must be an expression such as pod(cpu: 1, memory: "1Gi") * 3')
    if len(expression) > _MAX_LENGTH:
        raise document.error(f"pods is longer than the limit of {_MAX_LENGTH >> 20} MiB")
    try:
        _refuse_folded_comments(expression, text)
        pods = parse_pods(expression)
    except ExpressionError as fault:
        where = _locate(text, expression, fault.offset)
        raise InvalidInput(f"{document.source}: {where}: {fault}") from None
    inputs.groups += (_group(shape, count) for shape, count in pods.items())
    inputs.instance_types += (name.strip() for name in aws.instance_types)
    inputs.region = aws.region.strip().lower() or inputs.region


def _refuse_unknown_keys(document: Document) -> None:
    """Refuse unknown keys, because a misspelt `instanceTypes` would allow every type."""
    for path, known in _KEYS.items():
        section = document.body
        for key in path:
            section = section.get(key) or {}
        for key in map(str, section):
            near = get_close_matches(key.lower(), known, n=1)
            if key not in known and (path or near):
                name = ".".join((*path, key[:40]))
                raise document.error(f"unknown key {name}; expected {' or '.join(near or known)}")


def _refuse_stray_pods(document: Document, text: str) -> None:
    """Refuse pods that are outside the expression, since they would be dropped.

    For example, YAML reads an unindented `+ pod(cpu: 1)` as one more key.
    """
    for key, value in document.body.items():
        if key != "pods" and re.search(r"\bpod\s*\(", f"{key}: {isinstance(value, str) and value}"):
            where = _line_and_column(text, text.find(f"\n{key}") + 1)
            raise document.error(f"{where}: this is outside the pods expression; indent it")


def _refuse_folded_comments(expression: str, text: str) -> None:
    """Refuse a comment under `pods: >` if joining the lines makes it hide some pods."""
    if re.search(r"\bpods\s*:\s*>", text):
        written = {comment.rstrip() for comment in re.findall("#.*", text)}
        for comment in re.finditer("#.*", expression):
            if comment[0].rstrip() not in written:
                problem = "this comment runs on over the next lines; write pods: | and not pods: >"
                raise ExpressionError(problem, comment.start())


def _group(shape: Shape, count: int) -> Replicas:
    requests = Resources({RESOURCES[key]: quantity for key, quantity in shape})
    pod = Pod(Metadata(namespace="default"), PodSpec((Container("main", requests),)))
    name = ", ".join(f"{key}: {quantity}" for key, quantity in shape)
    return replace(replicas_of(f"pod({name})", count, record_of(pod), pod.spec), is_required=True)


def _locate(text: str, expression: str, offset: int) -> str:
    """The line and column in the file of an offset in the expression, however YAML folded it."""
    wanted = "".join(expression[:offset].split())
    at_token = bool(expression[offset : offset + 1].strip())
    for key in re.finditer(r"""\bpods["']?\s*:\s*(?:[|>][^\n]*\n|["'])?""", text):
        visible = re.compile(r"\S").finditer(text, key.end())
        position = key.end()
        for character in wanted:
            found = next(visible, None)
            if found is None or found[0] != character:
                break
            position = found.end()
        else:
            if at_token and (found := next(visible, None)):
                position = found.start()
            return _line_and_column(text, position)
    return f"{_line_and_column(expression, offset)} of pods"


def _line_and_column(text: str, offset: int) -> str:
    lines = text[:offset].split("\n")
    return f"line {len(lines)}, column {len(lines[-1]) + 1}"
