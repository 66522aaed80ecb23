"""Ballast knows each field of a pod that the API server has, and names any other."""

import json

import pytest

from webhook.api.pod_fields import KNOWN_FIELDS, decode_pod
from webhook.api.selectors import ZONE

# A pod with one of these gets no pin, rescue or move. Ballast does not evaluate them, on purpose.
LEFT_UNKNOWN = {
    "PodSpec": {"workloadRef", "schedulingGroup", "evictionResponders"},
    "EmptyDirVolumeSource": {"mode"},
    "VolumeMount": {"bindMountOptions"},
}
CORE = "io.k8s.api.core.v1."


def test_every_field_in_the_api_servers_schema_is_known(control_plane):
    schemas = json.loads(control_plane.client.request("GET", "/openapi/v3/api/v1"))
    for name, listed in KNOWN_FIELDS.items():
        served = schemas["components"]["schemas"][CORE + name]["properties"]
        known = dict(each.partition(":")[::2] for each in listed.split())
        assert served.keys() - LEFT_UNKNOWN.get(name, set()) == known.keys(), name
        for field, held in known.items():
            assert not held or f'{CORE}{held}"' in json.dumps(served[field]), field


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"containers": [{"name": "a", "env": [{"anything": 1}]}]}, ""),
        ({"affinity": None, "tolerations": []}, ""),
        ({"schedulingGroup": {"podGroupName": "gang"}}, "spec.schedulingGroup"),
        ({"initContainers": [{}, {"cores": 2}]}, "spec.initContainers[1].cores"),
        ({"tolerations": [{"expression": "x"}]}, "spec.tolerations[0].expression"),
        ({"affinity": {"nodeAffinity": {"always": {}}}}, "spec.affinity.nodeAffinity.always"),
        ({"volumes": [{"emptyDir": {"mode": 448}}]}, "spec.volumes[0].emptyDir.mode"),
        ({"`" * 100: 1}, "spec." + "`" * 60),
        ({"unknownField": "spec.saved"}, "spec.saved"),  # As a snapshot has it.
    ],
)
def test_an_unknown_field_is_named_by_its_path(spec, named):
    assert decode_pod(json.dumps({"spec": spec, "new": 1}).encode()).spec.unknown_field == named


@pytest.mark.parametrize(("written", "is_own"), [({f"f:{ZONE}": {}}, True), ({"f:app": {}}, False)])
def test_a_zone_label_is_the_pods_own_only_if_its_creator_wrote_it(written, is_own):
    managed = [{"fieldsV1": {"f:metadata": {"f:labels": written}}}]
    pod = {"metadata": {"labels": {ZONE: "a"}, "managedFields": managed}, "spec": {"nodeName": "n"}}
    assert decode_pod(json.dumps(pod).encode()).has_own_node_labels == is_own
