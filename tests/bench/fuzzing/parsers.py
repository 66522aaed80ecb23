"""Damaged input for the project's own parsers. Each may refuse it, but only with a BallastError."""

import json
import random
import signal
import traceback
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
import yaml

from tests.bench.fuzzing import samples
from tests.bench.fuzzing.mutations import WORDS, damage_bytes, damage_json, damage_pem, damage_text
from webhook.api.capacity_policy import CapacityPolicyObject, capacity_policy_of
from webhook.api.cluster_info import ClusterInfoObject, cluster_info_of
from webhook.api.duration import parse_duration
from webhook.api.errors import BallastError
from webhook.api.objects import Node, Pod
from webhook.api.quantity import parse_nanos
from webhook.api.selectors import parse_selector
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.node_record import node_record_of
from webhook.cluster.quota import ResourceQuota, quota_of
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import PersistentVolume, volume_record_of
from webhook.culling import variables as culling
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Key
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.settings import CullSettings
from webhook.culling.targets.custom import CustomObject
from webhook.culling.targets.notebooks import KubeflowNotebooks
from webhook.inputs.manifests import read_documents
from webhook.inputs.workloads import workloads_in
from webhook.kube import config
from webhook.planner.catalog import read_catalog
from webhook.planner.expression import parse_pods
from webhook.planner.inputs import read_inputs
from webhook.planner.instances_json import import_catalog, read_max_pods
from webhook.server.address import Address
from webhook.tls.keychain import Keychain, Material
from webhook.tls.rotation import Certificates, Lifetimes, renew

HANG = 2.0  # Seconds of CPU time, so that a busy machine is not taken for a hang.


def read_workloads(path):
    documents = read_documents([path])
    return [list(workloads_in(each, documents) or ()) for each in documents]


def _text(parse, *valid):
    return lambda rng: damage_text(rng, rng.choice([*valid, *valid, rng.choice(WORDS[:11])])), parse


def _object(read, kind, make):
    """As the watch reads it, which skips an object that does not decode."""

    def parse(document):
        with suppress(msgspec.ValidationError):
            read(msgspec.json.decode(json.dumps(document), type=kind))

    return lambda rng: _as_utf8(damage_json(rng, make(rng))), parse


def _as_utf8(document):
    """The API server cannot send a lone surrogate."""
    return json.loads(json.dumps(document).replace("\\ud800", "?"))


def _policy(spec):
    return lambda _: {"metadata": {"name": "policy"}, "spec": spec}


def _yaml(make):
    def generate(rng):
        if rng.random() < 0.3:
            return damage_bytes(rng, yaml.dump(make(rng), Dumper=yaml.CSafeDumper))
        return json.dumps(damage_json(rng, make(rng))).encode()

    return generate


def _kubesurvival(_):
    nodes = {"aws": {"region": "r-1", "instanceTypes": ["m.large"]}}
    return {"nodes": nodes, "pods": samples.PODS_EXPRESSION}


def _environment(rng):
    values = ["true", "90", "1h30m", "never", "cluster.local", "10%"]
    return {rng.choice(culling.VARIABLES).name: damage_text(rng, rng.choice(values))}


def _put_node(node):
    ClusterView().nodes.put(node_record_of(node))


def _read_notebook(item):
    notebook = KubeflowNotebooks.read(item)
    notebook.time(Key.LAST_ACTIVITY)
    limits_for(notebook, CullSettings())


def _renewed(held, days_ago=0):
    now = datetime.now(UTC) - timedelta(days=days_ago)
    return renew(held, ["ballast"], Lifetimes(), now, published=True)


def _secret(*parts):
    """Ballast's Secret in the middle of a rotation, with one of these parts damaged."""
    data = _renewed(_renewed(None, days_ago=2500)).to_secret()

    def generate(rng):
        part = rng.choice(parts or sorted(data))
        return data | {part: damage_pem(rng, data[part])}

    return generate


def _serve(data):
    Keychain([]).load(Material(data["tls.crt"], data["tls.key"], data["ca.crt"], data["ca.crt"]))


def _mend(data):
    """Whatever is stored, the next round must end with a certificate in service."""
    try:
        _serve(_renewed(Certificates.from_secret(data)).to_secret())
    except BallastError as error:
        raise AssertionError(error) from None


def targets(directory):
    """By name: a function that makes an input, and one that parses it."""

    def from_file(name, read):
        def parse(content):
            (directory / name).write_bytes(content)
            read(directory / name)

        return parse

    plan_input = from_file("plan.yaml", lambda path: read_inputs([path], False))
    return {
        "quantity": _text(parse_nanos, "100m", "1.5Gi", "12e3"),
        "duration": _text(parse_duration, "1h30m", "0.5s"),
        "timestamp": _text(parse_timestamp, "2030-01-02T03:04:05Z"),
        "selector": _text(parse_selector, "app=web,tier notin (db, cache),!old,a.b/c!=d"),
        "address": _text(Address.parse, "127.0.0.1:8443", "[::1]:80"),
        "notebook URL": _text(UrlTemplate, "http://{name}.{namespace}.svc:80/x/{name}"),
        "pods expression": _text(parse_pods, samples.PODS_EXPRESSION),
        "culler settings": (_environment, culling.read_settings),
        "pod": _object(lambda pod: ClusterView().see_pod(pod), Pod, samples.pod),
        "node": _object(_put_node, Node, lambda rng: samples.node(rng.randrange(6))),
        "SpreadPolicy": _object(
            spread_policy_of, SpreadPolicyObject, _policy(samples.SPREAD_POLICY)
        ),
        "CapacityPolicy": _object(
            capacity_policy_of, CapacityPolicyObject, _policy(samples.CAPACITY_POLICY)
        ),
        "ClusterInfo": _object(cluster_info_of, ClusterInfoObject, _policy(samples.CLUSTER_INFO)),
        "Notebook": _object(_read_notebook, CustomObject, samples.notebook),
        "ResourceQuota": _object(quota_of, ResourceQuota, samples.quota),
        "volume": _object(volume_record_of, PersistentVolume, samples.volume),
        "certificate files": (_secret("tls.crt", "tls.key", "ca.crt"), _serve),
        "Secret": (_secret(), _mend),
        "kubeconfig": (
            _yaml(samples.kubeconfig),
            from_file("kubeconfig", lambda path: config.load(path, None).headers()),
        ),
        "instances.json": (
            _yaml(samples.instances),
            from_file("instances.json", lambda path: import_catalog(path, None, "r-1")),
        ),
        "eni-max-pods.txt": (
            lambda rng: damage_bytes(rng, "# limits\nm.large 29\ng.xlarge 29\n"),
            from_file("eni-max-pods.txt", read_max_pods),
        ),
        "manifest": (
            _yaml(samples.deployment),
            from_file("workload.yaml", read_workloads),
        ),
        "plan input": (_yaml(samples.deployment), plan_input),
        "kubesurvival file": (_yaml(_kubesurvival), plan_input),
        "catalogue": (
            lambda rng: damage_bytes(rng, samples.CATALOG),
            from_file("catalog.csv", read_catalog),
        ),
    }


class _Hang(BaseException):
    pass


def _interrupt(*_):
    raise _Hang(f"more than {HANG} s")


def fuzz(seed, inputs, directory, tally):
    known = list(targets(directory).items())
    # One stream each: keys are new in every run, and must not change the other parsers' inputs.
    streams = {name: random.Random(f"{seed} {name}") for name, _ in known}
    previous = signal.signal(signal.SIGPROF, _interrupt)
    try:
        for index in range(inputs):
            name, (generate, parse) = known[index % len(known)]
            given = generate(streams[name])
            signal.setitimer(signal.ITIMER_PROF, HANG)
            try:
                parse(given)
                tally.count(name, accepted=True)
            except BallastError:
                tally.count(name, accepted=False)
            except (Exception, _Hang) as error:
                where = traceback.extract_tb(error.__traceback__)[-1]
                tally.fail(
                    name, f"{type(error).__name__} at {where.filename}:{where.lineno}", given
                )
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    finally:
        signal.signal(signal.SIGPROF, previous)
