"""A kind, a field or an annotation that somebody adds must be saved, and must be anonymised."""

import re
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

import webhook
from webhook.api.capacity_policy import CapacityPolicyObject, CapacityPolicySpec
from webhook.api.cluster_info import ClusterInfoObject
from webhook.api.reserve_policy import ReservePolicyObject, ReservePolicySpec
from webhook.api.spread_policy import SpreadPolicyObject, SpreadPolicySpec
from webhook.cluster.feeds import feeds_of
from webhook.cluster.view import ClusterView
from webhook.kube.saved import Origin, SavedCluster
from webhook.snapshots.anonymising import meaning_of
from webhook.snapshots.contents import FOREIGN_ANNOTATIONS, wanted_lists

WANTED = wanted_lists(SavedCluster("", Origin(""), {}))
# Their specs are decoded later, so that a bad one reaches the object's status.
SPECS = {SpreadPolicyObject: SpreadPolicySpec, CapacityPolicyObject: CapacityPolicySpec}
SPECS[ReservePolicyObject] = ReservePolicySpec
SPECS[ClusterInfoObject] = webhook.api.cluster_info._ClusterInfoSpec


def texts_in(info, path=()):
    """The path of each field that can hold text."""
    match info:
        case inspect.StructType(cls=cls, fields=fields):
            for each in fields:
                is_late = each.name == "spec" and cls in SPECS
                inner = inspect.type_info(SPECS[cls]) if is_late else each.type
                yield from texts_in(inner, (*path, each.encode_name))
        case inspect.UnionType(types=types):
            for each in types:
                yield from texts_in(each, path)
        case inspect.DictType(value_type=value):
            yield from texts_in(value, (*path, "*"))
        case inspect.CollectionType(item_type=item) | inspect.Metadata(type=item):
            yield from texts_in(item, path)
        case inspect.RawType():
            pytest.fail(f"{'.'.join(path)} is not decoded, so it would be saved whole")
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType() | inspect.NoneType():
            pass
        case _:
            yield path


def test_every_kind_of_the_view_is_saved():
    fed = {(feed.resource, feed.decoded_as) for feed in feeds_of(ClusterView()).values()}
    assert fed <= {(each.resource, each.read_as) for each in WANTED}


def test_anonymising_knows_what_each_saved_text_means():
    types = (each for wanted in WANTED for each in (wanted.read_as, *wanted.parts))
    paths = {path for each in types for path in texts_in(inspect.type_info(each))}
    unknown = sorted({".".join(path[-2:]) for path in paths if meaning_of(path) is None})
    assert unknown == [], "list these in webhook/snapshots/meanings.py"


def test_a_new_text_field_has_no_meaning_yet():
    added = msgspec.defstruct("Added", [("colour", str)])
    assert [meaning_of(each) for each in texts_in(inspect.type_info(added))] == [None]


def test_every_annotation_that_the_view_reads_is_saved():
    """In a module that reads annotations, each key is taken for one unless it is listed here."""
    labels = {
        *("kubernetes.io/metadata.name", "kubernetes.io/no-provisioner"),
        *("kubernetes.io/aws-ebs", "kubernetes.io/gce-pd", "kubernetes.io/azure-disk"),
        *("kubernetes.io/cinder", "kubernetes.io/vsphere-volume", "topology.kubernetes.io/region"),
        *("failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"),
    }
    root, keys = Path(webhook.__path__[0]), set()
    for package in ("api", "cluster", "scheduling", "reports", "planner"):
        for text in map(Path.read_text, (root / package).rglob("*.py")):
            if re.search(r"metadata\.annotations", text):
                keys.update(re.findall(r'"([a-z0-9.-]+\.[a-z]+/[\w.-]+)"', text))
    foreign = {key for key in keys if not key.startswith(("kubeballast.io/", "helm.sh/"))}
    assert foreign - labels - FOREIGN_ANNOTATIONS == set(), "list them in snapshots/contents.py"
