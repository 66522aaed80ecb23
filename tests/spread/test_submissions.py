"""Replicas of one template are read once, and no other pods are taken for each other."""

import json

import msgspec
import pytest

from tests.support.builders import replica
from webhook.spread.submission import Submissions


def with_token(pod, suffix):
    name = f"kube-api-access-{suffix}"
    pod["spec"]["volumes"] = [{"name": name, "projected": {"defaultMode": 420}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": name, "readOnly": True}]
    return pod


def raw(pod):
    return msgspec.Raw(json.dumps(pod, separators=(",", ":")).encode())


def test_replicas_that_differ_in_their_tokens_volume_are_read_once():
    read = Submissions().read
    first, second = (raw(with_token(replica(), suffix)) for suffix in ("bcdfg", "24567"))
    assert read(first, "shop") is read(second, "shop")


def test_one_template_in_two_namespaces_is_two_pods():
    read, pod = Submissions().read, raw(replica())
    assert [read(pod, name).record.namespace for name in ("shop", "bank")] == ["shop", "bank"]


def as_label(pod, name):
    pod["metadata"]["labels"] |= {"name": name, "readOnly": "true"}


def as_selector(pod, name):
    pod["spec"]["nodeSelector"] = {"hostname": name, "projected": "yes"}


def as_claim(pod, name):
    claim = {"claimName": name, "readOnly": True}
    pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": claim})


@pytest.mark.parametrize("use", [as_label, as_selector, as_claim])
def test_the_same_words_elsewhere_in_a_pod_still_tell_it_apart(use):
    read, records = Submissions().read, []
    for name in ("kube-api-access-bcdfg", "kube-api-access-24567"):
        use(pod := with_token(replica(), "xxxxx"), name)
        records.append(read(raw(pod), "shop").record)
        assert records[-1] == Submissions().read(raw(pod), "shop").record
    assert records[0] != records[1]
