"""Snapshots as files: the stored format, other layouts of it, and what is wrong with a bad one."""

import gzip
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.in_process import call_ballast, json_from
from tests.support.published import autoscaler_status, node_group, zonal_shift
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE
from webhook.snapshots import layout
from webhook.snapshots.pseudonyms import pseudonyms
from webhook.snapshots.reading import open_snapshot

# Never write this file again. It stands for the snapshots that users have kept.
FORMAT_1 = Path(__file__).with_name("format-1.json.gz")
TEXT = gzip.decompress(FORMAT_1.read_bytes())
WHOLE = json.loads(TEXT)
OBJECTS = [
    {"apiVersion": each["apiVersion"], "kind": each["kind"].removesuffix("List")} | item
    for each in WHOLE["items"]
    for item in each["items"]
]
LISTED = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}


@pytest.fixture
def file(tmp_path):
    def write(content, name="saved.json"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def requested(path):
    return [each["requested"]["cpu"] for each in json_from("capacity", "--snapshot", path)["nodes"]]


def test_format_1_opens_whole():
    assert (len(requested(FORMAT_1)), sum(requested(FORMAT_1))) == (6, 10_850)
    answer = json_from("whatif", "lose", f"{ZONE}=zone-b", "--snapshot", FORMAT_1)
    rows = {
        row["name"]: (row["lost"], row["pending"]) for row in answer["scenarios"][0]["workloads"]
    }
    assert (rows["web"], rows["db"], answer["skipped"]) == ((2, 0), (1, 1), [])
    fit = json_from("fit", "deployment/api", "-n", "shop", "--snapshot", FORMAT_1)
    assert fit["fits"] == 3


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + TEXT,
        TEXT.decode().encode("utf-16"),
        json.dumps(WHOLE, indent=2, sort_keys=True),
        json.dumps(LISTED),
        gzip.compress(json.dumps(LISTED).encode()),
        yaml.dump(LISTED, Dumper=yaml.CSafeDumper),
        "\n".join(map(json.dumps, WHOLE["items"])),
    ],
    ids=["CRLF", "BOM", "UTF-16", "jq", "list", "compressed list", "YAML", "lists in a row"],
)
def test_another_layout_holds_the_same_cluster(file, content):
    assert requested(file(content)) == requested(FORMAT_1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT[:-4], "is truncated"),
        (TEXT[: TEXT.index(b"\n", 9000) + 1], "is truncated"),
        (FORMAT_1.read_bytes()[:-20], "is truncated"),
        (FORMAT_1.read_bytes()[:-8] + bytes(8), "is damaged"),
        (json.dumps(LISTED)[:-50], "is truncated"),
        (yaml.dump(LISTED | {"items": OBJECTS[:8]}).removesuffix("kind: List\n"), "is truncated"),
        (TEXT.replace(b'"format":1', b'"format":2')[:200], "newer format 2"),
        (json.dumps(WHOLE | {"format": 7}, sort_keys=True), "newer format 7"),
        (TEXT.replace(b'"name":"shop-a1"', b'"name":shop-a1', 1), "is damaged"),
        (TEXT.replace(b'"name":"shop-a1"', b'"name":[]', 1), "is damaged"),
        (json.dumps(WHOLE | {"origin": {"taken": "lately"}}), "is damaged"),
        (json.dumps(LISTED | {"items": OBJECTS[6:]}), "holds no nodes"),
        (json.dumps(WHOLE["items"][0] | {"metadata": {"continue": "x"}}), "only one page"),
        (json.dumps(LISTED).replace('"Node"', '"NODE"', 1), "write the kind 'NODE' as Node"),
        ("", "holds no Kubernetes objects"),
        ("NAME STATUS\na1 Ready\n", "holds no Kubernetes objects"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named_and_never_passes(file, content, words):
    done = call_ballast("check", "--snapshot", file(content))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert re.search(f"saved.json.*{words}", done.stderr)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_past_the_limit_is_refused(file, monkeypatch, pack):
    monkeypatch.setattr(layout, "MAX_BYTES", len(TEXT) - 1)
    assert "past the limit" in call_ballast("capacity", "--snapshot", file(pack(TEXT))).stderr


def test_an_absent_kind_is_not_an_empty_one_until_a_list_says_so(file):
    others = [each for each in WHOLE["items"] if each["kind"] != "PodDisruptionBudgetList"]
    lacking = json_from("check", "--snapshot", file(json.dumps(WHOLE | {"items": others})))
    assert (lacking["passes"], "poddisruptionbudgets" in lacking["missing"]) == (False, True)
    others.append({"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": []})
    empty = json_from("check", "--snapshot", file(json.dumps(others)))
    assert "poddisruptionbudgets" not in empty["missing"]


def test_an_old_snapshot_shows_its_age(file):
    old = WHOLE | {"origin": WHOLE["origin"] | {"taken": "2020-01-01T00:00:00Z"}}
    said = call_ballast("workloads", "-A", "--snapshot", file(json.dumps(old))).stderr
    assert re.search(r"old snapshot.* as of 2020-01-01T00:00:00Z, \d{4}d ago", said)


def test_saving_is_repeatable_and_replaces_only_a_snapshot(file, tmp_path):
    path = tmp_path / "again.json.gz"
    texts = set()
    for _ in range(2):
        assert call_ballast("snapshot", path, "--snapshot", FORMAT_1).returncode == 0
        texts.add(path.read_bytes())
    assert len(texts) == 1
    manifest = file("kind: Deployment\n", "web.yaml")
    assert "is no snapshot" in call_ballast("snapshot", manifest, "--snapshot", FORMAT_1).stderr
    assert manifest.read_text() == "kind: Deployment\n"


def test_a_volumes_handle_is_not_saved(file, tmp_path):
    dump = file(TEXT.replace(b'"volumeHandle":"', b'"volumeHandle":"smb://user:hunter2@'))
    call_ballast("snapshot", tmp_path / "clean.json", "--snapshot", dump)
    assert "hunter2" not in (tmp_path / "clean.json").read_text()


def saved_again(file, tmp_path, added, *flags):
    """The path of a new snapshot of the stored cluster and of some more objects."""
    dump = file(json.dumps(LISTED | {"items": [*OBJECTS, *added]}))
    done = call_ballast("snapshot", tmp_path / "again.json", "--snapshot", dump, *flags)
    assert done.returncode == 0, done.stderr
    return tmp_path / "again.json"


def test_no_role_binding_is_saved_but_cluster_autoscalers(file, tmp_path):
    bindings = [
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "ops", "name": name}],
        }
        for name in ("cluster-autoscaler", "break-glass-admin")
    ]
    text = saved_again(file, tmp_path, bindings).read_text()
    assert ('"namespace":"ops"' in text, "break-glass" in text) == (True, False)


def test_only_a_zonal_shift_keeps_the_message_of_its_event(file, tmp_path):
    shift = zonal_shift("zone-a")
    other = shift | {"reason": "Failed", "message": "hunter2"}
    other["metadata"] = shift["metadata"] | {"name": "other"}
    text = saved_again(file, tmp_path, [shift, other]).read_text()
    assert ("Failed" in text, "hunter2" in text, shift["message"] in text) == (True, False, True)


def test_anonymising_keeps_the_keys_that_name_a_class_in_step_with_the_class(file, tmp_path):
    hard = {"zonal.storageclass.storage.k8s.io/requests.storage": "3Gi"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": hard}}
    quota |= {"metadata": {"name": "disks", "namespace": "shop"}, "status": {"hard": hard}}
    devices = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass"}
    devices["metadata"] = {"name": "gpu.example.com"}
    text = saved_again(file, tmp_path, [quota, devices], "--anonymise").read_text()
    items = {each["kind"]: each["items"] for each in json.loads(text)["items"]}
    name = items["StorageClassList"][0]["metadata"]["name"]
    assert ("zonal" in text, f'"{name}.storageclass.' in text) == (False, True)
    # Pods ask for it as the resource deviceclass.resource.kubernetes.io/gpu.example.com.
    assert items["DeviceClassList"][0]["metadata"]["name"] == "gpu.example.com"


@pytest.mark.parametrize(
    "label",
    [
        "kubernetes.azure.com/scalesetpriority=spot",
        "cloud.google.com/gke-provisioning=preemptible",
        "lifecycle=Ec2Spot",
        "kubeballast.io/reserve=node",
    ],
)
def test_anonymising_keeps_the_values_that_mark_a_spot_node_or_a_reserve(file, tmp_path, label):
    key, value = label.split("=")
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {key: value}}}
    assert f'"{key}":"{value}"' in saved_again(file, tmp_path, [node], "--anonymise").read_text()


def test_a_dry_run_needs_a_cluster():
    done = call_ballast("fit", "deploy/web", "-n", "shop", "--server-side", "--snapshot", FORMAT_1)
    assert (done.returncode, "needs a live cluster" in done.stderr) == (1, True)


def test_anonymising_hides_names_and_keeps_the_verdict(tmp_path):
    hidden = tmp_path / "hidden.json"
    call_ballast("snapshot", hidden, "--anonymise", "--snapshot", FORMAT_1)
    assert not re.search(r"\b(shop|web|worker|admin|db|agent|zonal|zone-a)\b", hidden.read_text())
    assert requested(hidden) == requested(FORMAT_1)
    before, after = (json_from("check", "--snapshot", each) for each in (FORMAT_1, hidden))
    spreads = ([[*w["pods"].values()] for w in each["workloads"]] for each in (before, after))
    assert (next(spreads), before["passes"]) == (next(spreads), after["passes"])


PLAIN_STATUS = """Cluster-autoscaler status at 2027-01-02 16:18:40 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=6)
NodeGroups:
  Name:        shop-zone-a
  Health:      Healthy (ready=2 cloudProviderTarget=2 (minSize=0, maxSize=9))
"""


@pytest.mark.parametrize("status", [None, PLAIN_STATUS], ids=["YAML", "plain"])
def test_what_autoscalers_publish_survives_anonymising(file, tmp_path, status):
    published = autoscaler_status(node_group("shop-zone-a", 2, 9))
    published["data"]["status"] = status or published["data"]["status"]
    listed = LISTED | {"items": [*OBJECTS, published, zonal_shift("zone-a")]}
    path, hidden = file(json.dumps(listed)), tmp_path / "hidden.json"
    call_ballast("snapshot", hidden, "--anonymise", "--snapshot", path)
    view = snapshot(open_snapshot(hidden), Kind)
    [[group]] = (each.groups for each in view.autoscalers.statuses.values())
    zone = view.nodes.records[0].labels[ZONE]
    assert (group.max, group.name.endswith(zone), [*view.autoscalers.shifted]) == (9, True, [zone])
    assert "shop" not in hidden.read_text()


WORDS = st.sets(st.text("019abzAZ_", min_size=1, max_size=4), max_size=15)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(WORDS, WORDS)
def test_pseudonyms_sort_as_their_words_do(words, kept):
    new = pseudonyms(words, kept)
    renamed = [new.get(each, each) for each in sorted(words | kept)]
    assert renamed == sorted(set(renamed))
    assert new.keys() == words - kept


def test_a_real_clusters_list_of_one_namespace_is_not_taken_for_all_of_them(file):
    def gaps(*namespaces):
        node = objects.node("a1", "a") | {"status": {"images": [{"names": ["pause"]}]}}
        pods = [objects.pod(each, "web") for each in namespaces]
        for pod in pods:
            pod["metadata"]["uid"] = pod["metadata"]["namespace"]
        path = file(json.dumps({"kind": "List", "items": [node, *pods]}).encode())
        return [
            each for each in json_from("check", "--snapshot", path)["missing"] if "Pods" in each
        ]

    assert gaps("shop") == [
        "Pods of other namespaces: the dump has only shop; add --all-namespaces"
    ]
    assert gaps("shop", "kube-system") == []


def test_a_dump_that_went_to_standard_output_is_told_to_use_a_folder(file):
    text = json.dumps({"kind": "NodeList", "items": []}, indent=1) + "\n"
    assert (
        "--output-directory" in call_ballast("check", "--snapshot", file(text.encode() * 2)).stderr
    )
