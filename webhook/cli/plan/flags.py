"""The flags of `ballast plan`, and how their values are read."""

import re
from enum import StrEnum
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from webhook.api.duration import parse_duration
from webhook.api.errors import BallastError, InvalidInput
from webhook.api.quantity import parse_amount
from webhook.planner.option_values import MAX_ZONES, NodeImage

_LARGEST_VOLUME = 64 << 40  # The largest EBS volume.


class Scale(StrEnum):
    MIN = "min"
    MAX = "max"


def require_extra(module: str) -> None:
    if find_spec(module) is None:
        raise BallastError("the planner is an optional extra: run pip install 'kube-ballast[plan]'")


def split_names(values: list[str] | None) -> list[str]:
    """A flag that takes a list may be repeated, or given commas."""
    return [name for value in values or () for each in value.split(",") if (name := each.strip())]


def read_zones(text: str | None) -> int | list[str] | None:
    if text is None:
        return None
    zones = int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else split_names([text])
    if not 1 <= (zones if isinstance(zones, int) else len(zones)) <= MAX_ZONES:
        raise typer.BadParameter(f"give from 1 to {MAX_ZONES} zones", param_hint="--zones")
    return zones


def _share(text: str) -> Fraction:
    match = re.fullmatch(r"\s*([0-9]{1,2}(?:[.,][0-9]{1,6})?)\s*%\s*|0", text)
    if match is None:
        raise typer.BadParameter(f"{text[:40]!r} is not a percentage below 100; write it like 10%")
    return Fraction((match[1] or "0").replace(",", ".")) / 100


def _seconds(text: str) -> float:
    try:
        return float(text) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text) else parse_duration(text)
    except InvalidInput as error:
        raise typer.BadParameter(str(error)) from None


def _volume(text: str) -> int:
    try:
        size = parse_amount("memory", text)
    except InvalidInput as error:
        raise typer.BadParameter(str(error)) from None
    if not 2 << 30 <= size <= _LARGEST_VOLUME:
        raise typer.BadParameter(f"{text[:40]} is not between 2Gi and 64Ti; write it like 50Gi")
    return size


def _price(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?", text):
        raise typer.BadParameter(f"{text[:40]!r} is not a price; write it like 0.08")
    return float(text)


def _flag(metavar: str, help_: str, **details: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_, **details)


Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="Manifests, folders of them, kubesurvival files, or - for standard input.",
    ),
]
FromCluster = Annotated[
    bool, typer.Option("--cluster", help="Plan for the pods that the cluster has now.")
]
Hpa = Annotated[
    Scale | None,
    typer.Option(
        case_sensitive=False,
        help="Count each autoscaled workload at its minimum or its maximum. By default, a "
        "workload in a file counts at its minimum, and a workload in the cluster at "
        "its present size.",
    ),
]
IgnoredResources = Annotated[
    list[str] | None, _flag("NAME", "Leave requests for this resource out of the plan.")
]

CatalogFile = Annotated[
    Path | None,
    _flag(
        "CSV",
        "A CSV file of instance types and prices. The default is a small example, "
        "whose prices may be out of date.",
    ),
]
Region = Annotated[str, _flag("NAME", "Which region to use, if the catalogue has several.")]
Types = Annotated[
    list[str] | None, _flag("LIST", "Use only these instance types, such as m7g.*,c7g.large.")
]
Exclude = Annotated[list[str] | None, _flag("LIST", "Never use these instance types.")]
Arch = Annotated[str, _flag("NAME", "Use only this architecture: amd64 or arm64.")]
NoBurstable = Annotated[bool, typer.Option("--no-burstable", help="Leave out burstable types.")]
SingleType = Annotated[
    bool, typer.Option("--single-type", help="Give every node the same instance type.")
]

Reserve = Annotated[
    Fraction | None,
    _flag(
        "N%",
        "Assume that each node keeps this share of its CPU and memory for the system. "
        "By default, the plan assumes what EKS keeps.",
        parser=_share,
    ),
]
MemoryOverhead = Annotated[
    Fraction | None,
    _flag(
        "N%",
        "The share of a node's memory that the hypervisor and the kernel take. The "
        "default is 7.5%.",
        parser=_share,
    ),
]
MaxPods = Annotated[
    int | None,
    _flag(
        "N",
        "The most pods that a node can run. The default comes from the catalogue.",
        min=1,
        max=100_000,
    ),
]
Image = Annotated[
    NodeImage | None,
    typer.Option(
        case_sensitive=False,
        help="The nodes' image, which decides how much memory the kubelet reserves. The "
        "default is the image of today's nodes, or else al2023.",
    ),
]
RootVolume = Annotated[
    int | None,
    _flag(
        "SIZE",
        "Give each node a disk of this size, such as 50Gi, and include the disk's price.",
        parser=_volume,
    ),
]
VolumePrice = Annotated[
    float | None,
    _flag(
        "USD",
        "The price of --root-volume, in US dollars for one GiB for a month. The default is 0.08.",
        parser=_price,
    ),
]

Headroom = Annotated[
    Fraction | None,
    _flag("N%", "Keep this share of each node's CPU and memory free.", parser=_share),
]
MinNodes = Annotated[int, _flag("N", "Plan at least this many nodes.", min=1, max=100_000)]
Zones = Annotated[
    str | None,
    _flag(
        "N|LIST",
        "The zones to spread over, as a number or a list of names. The default is the "
        "cluster's zones, or else three zones.",
    ),
]

TimeLimit = Annotated[
    float | None,
    _flag(
        "DURATION",
        "Stop the search after this long, and print the best plan so far. The default is 30s.",
        parser=_seconds,
    ),
]
Gap = Annotated[
    Fraction | None,
    _flag(
        "N%",
        "Stop the search once the plan costs at most this much more than the proven "
        "lower bound. The default is 0% for up to 50 pods, and 1% for more.",
        parser=_share,
    ),
]
Verify = Annotated[
    bool, typer.Option("--verify", help="Try the plan on a real scheduler, in a local sandbox.")
]
