"""A catalogue from two public files: ec2instances.info's instances.json, and eni-max-pods.txt."""

import re
from pathlib import Path

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.files import read_text, source_name
from webhook.api.names import some_of
from webhook.planner.catalog import (
    KUBELET_MAX_PODS,
    Catalog,
    InstanceType,
    architecture,
    eni_max_pods,
)

# The file holds every reserved price in every region, and runs to hundreds of megabytes.
_MAX_BYTES = 1 << 30

# A number, which the file may give as text, or as "N/A".
_NumberOrText = float | str | None


class _Prices(msgspec.Struct):
    ondemand: _NumberOrText = None
    spot_avg: _NumberOrText = None


class _Region(msgspec.Struct):
    linux: _Prices = msgspec.field(default_factory=_Prices)


class _Vpc(msgspec.Struct):
    max_enis: _NumberOrText = None
    ips_per_eni: _NumberOrText = None


class _Instance(msgspec.Struct):
    instance_type: str
    vcpu: _NumberOrText = msgspec.field(default=None, name="vCPU")
    memory: _NumberOrText = None  # GiB
    gpus: _NumberOrText = msgspec.field(default=None, name="GPU")
    gpu_model: str | None = msgspec.field(default=None, name="GPU_model")
    arch: list[str] = []
    generation: str | None = None
    vpc: _Vpc | None = None
    pricing: dict[str, _Region] = {}


def import_catalog(instances: Path, max_pods: Path | None, region: str) -> Catalog:
    source = source_name(instances)
    try:
        listed = msgspec.json.decode(read_text(instances, _MAX_BYTES), type=list[_Instance])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(f"{source} is not ec2instances.info's instances.json: {error}") from None
    regions = sorted({name for each in listed for name in each.pricing})
    if region not in regions:
        raise InvalidInput(f"{source} has no prices for {region}; it has {some_of(regions, 8)}")

    limits = read_max_pods(max_pods) if max_pods else {}
    catalog = Catalog([], [])
    for each in listed:
        if region in each.pricing:
            found = _instance_type(each, region, limits)
            if found.price and found.millicores and found.memory_mib:
                catalog.types.append(found)
            else:
                catalog.unpriced.append(found.name)
    return catalog


def read_max_pods(path: Path) -> dict[str, int]:
    limits = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if entry := line.partition("#")[0].strip():
            match = re.fullmatch(r"(\S+)\s+([0-9]{1,5})", entry)
            if match is None:
                raise InvalidInput(
                    f"{source_name(path)}, line {number}: expected a type and a number, "
                    "such as m5.large 29"
                )
            limits[match[1].lower()] = int(match[2])
    if not limits:
        raise InvalidInput(f"{source_name(path)} lists no pod limits, such as m5.large 29")
    return limits


def _instance_type(each: _Instance, region: str, limits: dict[str, int]) -> InstanceType:
    name, vpc = each.instance_type, each.vpc or _Vpc()
    interfaces, addresses = int(_number(vpc.max_enis)), int(_number(vpc.ips_per_eni))
    derived = eni_max_pods(interfaces, addresses) if interfaces and addresses else KUBELET_MAX_PODS
    manufacturer, _, model = (each.gpu_model or "").partition(" ")
    return InstanceType(
        name=name,
        region=region,
        price=_number(each.pricing[region].linux.ondemand),
        millicores=round(_number(each.vcpu) * 1000),
        memory_mib=round(_number(each.memory) * 1024),
        arch=architecture(each.arch, name),
        # The file counts AWS's own accelerators as GPUs, but a pod that requests a GPU cannot use
        # them.
        gpus=0 if manufacturer == "AWS" else int(_number(each.gpus)),
        gpu_manufacturer=manufacturer,
        gpu_model=model,
        max_pods=limits.get(name.lower(), derived),
        burstable=bool(re.match(r"t\d", name)),
        bare_metal=".metal" in name,
        current_generation=each.generation != "previous",
        spot_price=_number(each.pricing[region].linux.spot_avg),
    )


def _number(value: _NumberOrText) -> float:
    """The value as a number, or zero if it is not a plausible amount."""
    try:
        number = float(value or 0)
    except ValueError:
        return 0.0
    return number if 0 < number < 1e6 else 0.0
