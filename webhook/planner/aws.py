"""A catalogue from AWS itself: shapes from the EC2 API, and prices from the Pricing API."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from webhook.api.errors import BallastError
from webhook.planner.catalog import Catalog, InstanceType, architecture, eni_max_pods

Json = dict[str, Any]

# The Pricing API answers for every commercial region, but is served from only three.
_PRICING_REGION = "us-east-1"
# The Pricing API allows only a few requests a second. Adaptive retries slow down to match.
_CONFIG = Config(retries={"mode": "adaptive", "max_attempts": 8}, connect_timeout=5)

_LINUX_ON_DEMAND = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_FAMILIES = (
    {"tenancy": "Shared", "productFamily": "Compute Instance"},
    {"tenancy": "Dedicated", "productFamily": "Compute Instance (bare metal)"},
)


def fetch_catalog(region: str, progress: Callable[[str], None], session: Any = None) -> Catalog:
    if region.startswith("cn-"):
        raise BallastError(f"{region} is priced in yuan; write its catalogue by hand, in dollars")
    try:
        session = session or boto3.Session()
        progress(f"Listing the instance types of {region}")
        ec2 = session.client("ec2", region_name=region, config=_CONFIG)
        pages = ec2.get_paginator("describe_instance_types").paginate()
        shapes = [shape for page in pages for shape in page["InstanceTypes"]]
        progress(f"Reading the prices of {len(shapes):,} types")
        pricing = session.client("pricing", region_name=_PRICING_REGION, config=_CONFIG)
        prices = dict(_prices(pricing, region))
        spot = _spot_prices(ec2, progress) if prices else {}
    except NoCredentialsError:
        raise BallastError(
            "no AWS credentials were found; set AWS_PROFILE, or use --instances or --example"
        ) from None
    except ClientError as error:
        reason = error.response.get("Error", {})
        raise BallastError(
            f"AWS refused {error.operation_name} ({reason.get('Code')}: {reason.get('Message')}); "
            "this needs ec2:DescribeInstanceTypes and pricing:GetProducts"
        ) from None
    except BotoCoreError as error:
        raise BallastError(f"cannot ask AWS about {region}: {error}") from None
    return Catalog(
        [_instance_type(s, region, prices, spot) for s in shapes if s["InstanceType"] in prices],
        sorted(s["InstanceType"] for s in shapes if s["InstanceType"] not in prices),
    )


def _prices(pricing: Any, region: str) -> Iterator[tuple[str, float]]:
    for family in _FAMILIES:
        terms = {"regionCode": region, **_LINUX_ON_DEMAND, **family}
        filters = [{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in terms.items()]
        paginator = pricing.get_paginator("get_products")
        for page in paginator.paginate(ServiceCode="AmazonEC2", Filters=filters):
            for product in map(json.loads, page["PriceList"]):
                name = product["product"]["attributes"].get("instanceType")
                for term in product.get("terms", {}).get("OnDemand", {}).values():
                    for dimension in term["priceDimensions"].values():
                        # A zero marks a product that cannot be bought this way.
                        if price := float(dimension["pricePerUnit"].get("USD", 0)):
                            yield name, price


def _spot_prices(ec2: Any, progress: Callable[[str], None]) -> dict[str, float]:
    """Today's spot price of each type, as the mean over the zones that offer it."""
    pages = ec2.get_paginator("describe_spot_price_history").paginate(
        ProductDescriptions=["Linux/UNIX"], StartTime=datetime.now(UTC)
    )
    by_zone = defaultdict(list)
    try:
        for each in (each for page in pages for each in page["SpotPriceHistory"]):
            by_zone[each["InstanceType"]].append(float(each["SpotPrice"]))
    except ClientError:
        progress("warning: no spot prices were read; they need ec2:DescribeSpotPriceHistory")
        return {}
    return {name: round(fmean(prices), 6) for name, prices in by_zone.items()}


def _instance_type(
    shape: Json, region: str, prices: dict[str, float], spot: dict[str, float]
) -> InstanceType:
    network = shape["NetworkInfo"]
    # The CNI uses the default network card alone.
    interfaces = next(
        (
            card["MaximumNetworkInterfaces"]
            for card in network.get("NetworkCards", ())
            if card["NetworkCardIndex"] == network.get("DefaultNetworkCardIndex", 0)
        ),
        network["MaximumNetworkInterfaces"],
    )
    gpus = shape.get("GpuInfo", {}).get("Gpus") or [{}]
    return InstanceType(
        name=shape["InstanceType"],
        region=region,
        price=prices[shape["InstanceType"]],
        millicores=shape["VCpuInfo"]["DefaultVCpus"] * 1000,
        memory_mib=shape["MemoryInfo"]["SizeInMiB"],
        arch=architecture(shape["ProcessorInfo"]["SupportedArchitectures"]),
        # A type with a slice of a GPU has a count of 0, so it gets no pod that needs a whole GPU.
        gpus=sum(gpu.get("Count", 0) for gpu in gpus),
        gpu_manufacturer=gpus[0].get("Manufacturer", ""),
        gpu_model=gpus[0].get("Name", ""),
        max_pods=eni_max_pods(interfaces, network["Ipv4AddressesPerInterface"]),
        burstable=shape.get("BurstablePerformanceSupported", False),
        bare_metal=shape.get("BareMetal", False),
        current_generation=shape.get("CurrentGeneration", True),
        spot_price=spot.get(shape["InstanceType"], 0.0),
        max_volumes=max_volumes(shape),
    )


def max_volumes(shape: Json) -> int | None:
    """How many volumes a type can attach for pods, which excludes the root volume.

    On some types, network interfaces count against the same limit. Every interface that the CNI may
    add is then subtracted too.
    """
    ebs = shape.get("EbsInfo", {})
    if (most := ebs.get("MaximumEbsAttachments")) is None:
        return None
    # EC2's figure already allows for the first interface.
    if ebs.get("AttachmentLimitType") == "shared":
        most -= shape["NetworkInfo"]["MaximumNetworkInterfaces"] - 1
    return max(0, int(most) - 1)
