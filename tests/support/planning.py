"""Small catalogues and workloads for the planner's tests."""

from fractions import Fraction

from webhook.planner.allocatable import Reserves
from webhook.planner.catalog import InstanceType
from webhook.sandbox import objects

NO_RESERVE = Reserves(flat=Fraction(0))


def machine(name, price, cpu, gib=64, **details):
    return InstanceType(name, "", price, cpu * 1000, gib * 1024, **details)


def app(name, replicas, kind="Deployment", namespace="default", **details):
    """`details` are those of `objects.pod_template`."""
    return objects.deployment(namespace, name, replicas, **details) | {"kind": kind}


def avoiding(*apps, key=objects.HOSTNAME, **fields):
    """The `affinity` of a pod that must keep away from the pods of these apps."""
    terms = [
        {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}, **fields}
        for name in apps
    ]
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def fleet_of(report):
    return {group.instance_type: group.count for group in report.nodes}


def resource(kind, name="it", **spec):
    """`kind` is written as group/Kind."""
    group, _, kind = kind.rpartition("/")
    version = f"{group}/v1" if group else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def left_out(report):
    return {each.name: each.reason for each in report.left_out}
