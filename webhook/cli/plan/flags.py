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
        help="Autoscaled replicas. Without it: min for files, and as they run for a cluster.",
    ),
]
IgnoredResources = Annotated[
    list[str] | None, _flag("NAME", "Leave requests for this resource out of the plan.")
]

CatalogFile = Annotated[
    Path | None, _flag("CSV", "Instance types and prices. Without it: a small, dated example.")
]
Region = Annotated[str, _flag("NAME", "Which region to use, if the catalogue has several.")]
Types = Annotated[list[str] | None, _flag("LIST", "Use only these types, such as m7g.*,c7g.large.")]
Exclude = Annotated[list[str] | None, _flag("LIST", "Never use these types.")]
Arch = Annotated[str, _flag("NAME", "Use only this architecture: amd64 or arm64.")]
NoBurstable = Annotated[bool, typer.Option("--no-burstable", help="Leave out burstable types.")]
SingleType = Annotated[bool, typer.Option("--single-type", help="Use one instance type.")]

Reserve = Annotated[
    Fraction | None,
    _flag("N%", "Reserve this share of CPU and memory, in place of EKS's reserves.", parser=_share),
]
MemoryOverhead = Annotated[
    Fraction | None,
    _flag("N%", "Memory that the system never sees. Without it: 7.5%.", parser=_share),
]
MaxPods = Annotated[
    int | None, _flag("N", "Pods on a node, in place of the catalogue's.", min=1, max=100_000)
]
Image = Annotated[
    NodeImage | None,
    typer.Option(
        case_sensitive=False,
        help="Sets the memory reserve. Without it: today's, or al2023.",
    ),
]
RootVolume = Annotated[
    int | None, _flag("SIZE", "Give each node a priced disk, such as 50Gi.", parser=_volume)
]
VolumePrice = Annotated[
    float | None,
    _flag("USD", "A GiB of that disk for a month. Without it: 0.08.", parser=_price),
]

Headroom = Annotated[
    Fraction | None,
    _flag("N%", "Keep this share of each node's CPU and memory free.", parser=_share),
]
MinNodes = Annotated[int, _flag("N", "Plan at least this many nodes.", min=1, max=100_000)]
Zones = Annotated[
    str | None, _flag("N|LIST", "The zones to spread over. Without it: the cluster's, or 3.")
]

TimeLimit = Annotated[
    float | None,
    _flag("DURATION", "Then print the best plan so far. Without it: 30s.", parser=_seconds),
]
Gap = Annotated[
    Fraction | None,
    _flag(
        "N%",
        "Stop this close to the bound. Without it: 0% up to 50 pods, and then 1%.",
        parser=_share,
    ),
]
Verify = Annotated[
    bool, typer.Option("--verify", help="Try the plan on a real scheduler, in a local sandbox.")
]
