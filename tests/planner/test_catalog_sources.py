"""AWS itself is never called: moto stands in for EC2, and botocore's Stubber for Pricing."""

import json
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.stub import ANY, Stubber
from moto import mock_aws

from tests.support.commands import run_ballast
from webhook.api.errors import BallastError, InvalidInput
from webhook.planner.aws import fetch_catalog
from webhook.planner.catalog import InstanceType, read_catalog
from webhook.planner.instances_json import import_catalog

pytestmark = pytest.mark.slow

REGION = "us-east-1"


@pytest.fixture(autouse=True)
def _no_real_aws(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")


def product(name, usd):
    terms = {"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": {"USD": usd}}}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})


def session_with(**prepare):
    """A session that hands each new client of a service to `prepare[service]`."""

    def client(service, **options):
        made = boto3.Session().client(service, **options)
        prepare.get(service, lambda _: None)(made)
        return made

    return SimpleNamespace(client=client)


def no_instance_types(ec2):
    stub = Stubber(ec2)
    stub.add_response("describe_instance_types", {"InstanceTypes": []})
    stub.activate()


def test_shapes_and_pages_of_prices_are_joined():
    def prices(client):
        stub = Stubber(client)
        first = [product("m5.large", "0.096"), product("t3.medium", "0.0000000000")]
        second = [product("m5.large", "0.0"), product("p5.48xlarge", "55.04")]
        stub.add_response("get_products", {"PriceList": first, "NextToken": "more"})
        asked = {"ServiceCode": "AmazonEC2", "Filters": ANY, "NextToken": "more"}
        stub.add_response("get_products", {"PriceList": second}, asked)
        stub.add_response("get_products", {"PriceList": [product("m6g.metal", "2.464")]})
        stub.activate()

    def few_types(client):
        """moto takes many seconds to describe all of them."""
        names = ["m5.large", "t3.medium", "p5.48xlarge", "m6g.metal"]
        event = "provide-client-params.ec2.DescribeInstanceTypes"
        client.meta.events.register(event, lambda params, **_: params.update(InstanceTypes=names))
        event = "provide-client-params.ec2.DescribeSpotPriceHistory"
        client.meta.events.register(
            event, lambda params, **_: params.update(InstanceTypes=names[:1])
        )

    with mock_aws():
        catalog = fetch_catalog(REGION, print, session_with(ec2=few_types, pricing=prices))
    assert {
        each.name: (each.price, each.arch, each.gpus, each.max_pods, each.bare_metal)
        for each in catalog.types
    } == {
        "m5.large": (0.096, "amd64", 0, 29, False),
        "p5.48xlarge": (55.04, "amd64", 8, 100, False),
        "m6g.metal": (2.464, "arm64", 0, 737, True),
    }
    assert catalog.unpriced == ["t3.medium"]
    assert [each.name for each in catalog.types if each.spot_price] == ["m5.large"]


def test_a_throttled_request_is_tried_again():
    replies = [(400, {"__type": "ThrottlingException"}), *[(200, {"PriceList": []})] * 2]

    def answer(request, **_):
        status, body = replies.pop(0)
        raw = SimpleNamespace(stream=lambda: [json.dumps(body).encode()])
        return AWSResponse(request.url, status, {}, raw)

    def throttled(client):
        client.meta.events.register("before-send", answer)

    fetch_catalog(REGION, print, session_with(ec2=no_instance_types, pricing=throttled))
    assert replies == []


def test_a_refusal_names_the_permissions():
    def refuse(client):
        stub = Stubber(client)
        stub.add_client_error("get_products", "AccessDeniedException", "no")
        stub.activate()

    with pytest.raises(BallastError, match=r"refused GetProducts .* pricing:GetProducts"):
        fetch_catalog(REGION, print, session_with(ec2=no_instance_types, pricing=refuse))


def listed(name, price, **fields):
    pricing = {REGION: {"linux": {"ondemand": price, "reserved": {}}}}
    return {"instance_type": name, "vCPU": 2, "memory": 8.0, "pricing": pricing, **fields}


INSTANCES = [
    listed("t4g.large", "0.0672", arch=["arm64"], vpc={"max_enis": 3, "ips_per_eni": 12}),
    listed("g4dn.xlarge", 0.526, GPU=1, GPU_model="NVIDIA T4", vpc=None),
    listed("odd.metal", "1", vCPU="N/A"),
    listed("free.large", "0"),
]


def test_instances_json_is_imported_with_the_pod_limits(write):
    limits = write("# type and pods\ng4dn.xlarge 29\n", "eni-max-pods.txt")
    flags = ["--region", REGION, "--instances", write(INSTANCES), "--eni-max-pods", limits]
    done = run_ballast("catalog", *flags)
    assert read_catalog(write(done.stdout)).types == [
        InstanceType("g4dn.xlarge", REGION, 0.526, 2000, 8192, "amd64", 1, "NVIDIA", "T4", 29),
        InstanceType("t4g.large", REGION, 0.0672, 2000, 8192, "arm64", max_pods=35, burstable=True),
    ]
    assert "odd.metal, free.large" in done.stderr


def test_the_wrong_file_or_region_is_named(write):
    with pytest.raises(InvalidInput, match="no prices for mars-1; it has us-east-1"):
        import_catalog(write(INSTANCES), None, "mars-1")
    with pytest.raises(InvalidInput, match=r"is not ec2instances.info's instances.json"):
        import_catalog(write({"a": 1}), None, REGION)
    with pytest.raises(InvalidInput, match="line 1: expected a type and a number"):
        import_catalog(write(INSTANCES), write("m5.large many", "pods.txt"), REGION)
    with pytest.raises(InvalidInput, match="lists no pod limits"):
        import_catalog(write(INSTANCES), write("", "pods.txt"), REGION)
