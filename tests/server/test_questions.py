"""Replicas of one template are read once, and no other pods are taken for each other."""

import contextlib
import json
import re

import pytest

from tests.support.builders import replica, review_of
from tests.support.cluster import by_zone
from webhook.api.errors import InvalidInput
from webhook.api.settings import Mode
from webhook.server.questions import Questions
from webhook.spread.decisions import Reason


def with_token(pod, suffix):
    name = f"kube-api-access-{suffix}"
    pod["spec"]["volumes"] = [{"name": name, "projected": {"defaultMode": 420}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": name, "readOnly": True}]
    return pod


def body_of(pod, sort_keys=False, **request):
    review = review_of(pod)
    review["request"] |= request
    return json.dumps(review, separators=(",", ":"), sort_keys=sort_keys).encode()


def test_replicas_that_differ_in_their_tokens_volume_are_read_once():
    read = Questions().read
    first, second = (
        read(body_of(with_token(replica(), suffix), uid=suffix)) for suffix in ("bcdfg", "24567")
    )
    assert (first[0], second[0]) == ("bcdfg", "24567")
    assert first[1] is second[1]


def test_one_template_in_two_namespaces_is_two_pods():
    read = Questions().read
    pods = [read(body_of(replica(), namespace=name))[1].pod for name in ("shop", "bank")]
    assert [pod.record.namespace for pod in pods] == ["shop", "bank"]


def test_replicas_that_differ_in_when_they_were_made_are_read_once():
    read, found = Questions().read, []
    for time in ("2026-01-01T00:00:59Z", "2026-01-01T00:01:00Z"):
        pod = replica()
        managed = {"time": time, "fieldsType": "FieldsV1", "fieldsV1": {}}
        pod["metadata"]["managedFields"] = [managed]
        found.append(read(body_of(pod))[1])
    assert found[0] is found[1]


def test_a_change_of_any_other_digit_has_the_review_read_again():
    body = body_of(with_token(replica(cpu=2, spread=by_zone()), "bcdfg"), uid="same")
    digits = [found.start() for found in re.finditer(rb"[1-8]", body)]
    assert len(digits) > 8
    for at in digits:
        read = Questions().read
        first = read(body)[1]
        assert read(body)[1] is first
        with contextlib.suppress(InvalidInput):
            assert read(body[:at] + b"9" + body[at + 1 :])[1] is not first


def test_with_ballast_off_no_pod_is_decoded(caplog):
    body = body_of(replica() | {"spec": "nonsense"})
    assert Questions(Mode.OFF).read(body)[1].pod is Reason.OFF
    assert not caplog.records
    assert Questions().read(body)[1].pod is Reason.UNREADABLE
    assert caplog.records


def test_a_dry_run_is_not_taken_for_a_creation():
    read = Questions().read
    runs = [False, True, False, True]
    assert [read(body_of(replica(), dryRun=each))[1].dry_run for each in runs] == runs


@pytest.mark.parametrize("sort_keys", [False, True], ids=["first", "after the owner's"])
@pytest.mark.parametrize("odd", ["web-abc", 'a"b', "ü", "a b"])
def test_each_review_keeps_its_own_uid(sort_keys, odd):
    read, uids = Questions().read, ["one", odd, "two", odd]
    assert [read(body_of(replica(), sort_keys, uid=uid))[0] for uid in uids] == uids


def test_an_owners_uid_is_never_taken_for_the_reviews():
    read, owners = Questions().read, []
    for owner in ("same", "other"):
        pod = replica()
        pod["metadata"]["ownerReferences"][0]["uid"] = owner
        uid, question = read(body_of(pod, sort_keys=True, uid="same"))
        owners.append((uid, question.pod.record.identity.owner.uid))
    assert owners == [("same", "same"), ("same", "other")]


def test_a_known_template_with_no_uid_is_still_refused():
    read = Questions().read
    read(body_of(replica()))
    with pytest.raises(InvalidInput, match="a uid"):
        read(body_of(replica(), uid=""))


def as_label(pod, name):
    pod["metadata"]["labels"] |= {"name": name, "readOnly": "true"}


def as_selector(pod, name):
    pod["spec"]["nodeSelector"] = {"hostname": name, "projected": "yes"}


def as_claim(pod, name):
    claim = {"claimName": name, "readOnly": True}
    pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": claim})


@pytest.mark.parametrize("use", [as_label, as_selector, as_claim])
def test_the_same_words_elsewhere_in_a_pod_still_tell_it_apart(use):
    read, records = Questions().read, []
    for name in ("kube-api-access-bcdfg", "kube-api-access-24567"):
        use(pod := with_token(replica(), "xxxxx"), name)
        records.append(read(body_of(pod))[1].pod.record)
        assert records[-1] == Questions().read(body_of(pod))[1].pod.record
    assert records[0] != records[1]
