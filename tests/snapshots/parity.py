"""Asks every command of a live cluster, of its snapshot and of an anonymised one, and compares."""

import json
import random
from unittest import mock

import msgspec

from tests.reports.whatif.seeded import CLASSES, POOL, SeededCluster
from tests.support.in_process import call_ballast
from tests.support.waiting import eventually
from tests.support.workload import is_running, unschedulable
from webhook.dashboard.overview import Overviews, PageQuery
from webhook.dashboard.source import ClusterSource, SavedSource
from webhook.kube import resources
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE
from webhook.snapshots.anonymising import Renamer
from webhook.snapshots.reading import open_snapshot


def build(cluster, seed):
    """A seeded cluster in the test's namespace, with the other kinds that commands read."""
    seeded, draw, namespace = SeededCluster(seed), random.Random(seed), cluster.namespace

    def create(manifest):
        metadata = {k: v for k, v in manifest["metadata"].items() if k != "namespace"}
        cluster.create(manifest | {"metadata": metadata})

    def make(api_version, kind, name, **spec):
        create({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})

    for node in seeded.nodes:
        cluster.client.create(resources.NODES, node)
    for each in CLASSES:
        create(each)
    for policy in seeded.policies:
        policy["spec"]["namespaceSelector"]["matchLabels"] = {
            "kubernetes.io/metadata.name": namespace
        }
        if seed % 2:
            del policy["spec"]["namespaceSelector"]
            policy["kind"] = "NamespacedSpreadPolicy"
        create(policy)
    if draw.random() < 0.3:
        cluster.capacity_policy(headroom={"cpu": "10%"})
    if draw.random() < 0.3:
        make("v1", "LimitRange", "usual", limits=[{"type": "Container", "default": {"cpu": "4"}}])
    if draw.random() < 0.3:
        make("v1", "ResourceQuota", "most", hard={"requests.cpu": "200"})
    cluster.catch_up()
    for workload in seeded.workloads:
        name, kind = workload["metadata"]["name"], workload["kind"]
        if survive := draw.choice([None, None, None, "Ignore", "Quorum", "50%"]):
            workload["metadata"]["annotations"] = {"kubeballast.io/survive": survive}
        create(workload)
        if draw.random() < 0.5:
            limit = draw.choice(
                [{"maxUnavailable": 0}, {"maxUnavailable": 1}, {"minAvailable": "50%"}]
            )
            make(
                "policy/v1",
                "PodDisruptionBudget",
                name,
                selector=workload["spec"]["selector"],
                **limit,
            )
        if draw.random() < 0.3:
            target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
            make(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                name,
                scaleTargetRef=target,
                maxReplicas=9,
            )
    if draw.random() < 0.5:
        template = objects.pod_template("agent", cpu="50m")
        make(
            "apps/v1",
            "DaemonSet",
            "agent",
            selector={"matchLabels": {"app": "agent"}},
            template=template,
        )
    notes = {"karpenter.sh/do-not-disrupt": "true"} if draw.random() < 0.5 else {}
    cluster.create_pod("lone", annotations=notes, volumes=[{"name": "scratch", "emptyDir": {}}])
    return seeded


def questions(seeded, namespace):
    """Each command's arguments, and what it reads on standard input."""
    first = seeded.workloads[0]
    larger = first | {"metadata": {"name": "w0"}, "spec": first["spec"] | {"replicas": 7}}
    pool, here = seeded.nodes[0]["metadata"]["labels"][POOL], ("-n", namespace)
    return [
        (("capacity", "--group-by", ZONE), ""),
        (("workloads", "-A"), ""),
        (("explain", "lone", *here), ""),
        (("explain", f"{first['kind']}/w0", *here), ""),
        (("fit", f"{first['kind']}/w0", *here), ""),
        (("fit", "-", *here), json.dumps(larger)),
        (("whatif", "lose", ZONE), ""),
        (("whatif", "lose", HOSTNAME, "--stock"), ""),
        (("whatif", "drain", "-l", f"{POOL}={pool}", "--with-ballast"), ""),
        (("whatif", "drain", "-l", POOL, "--max-surge", "1"), ""),
        (("whatif", "rebalance"), ""),
        (("whatif", "reserve"), ""),
        (("plan", "--cluster", "--types", "m5.xlarge", "--hpa", "max", "--gap", "50%"), ""),
        (("check",), ""),
        (("check", "-", *here), json.dumps(larger)),
    ]


def differences(cluster, seeded, folder):
    """The questions whose answers differ. It asks again if the cluster moved meanwhile."""
    live, asked = ("--kubeconfig", cluster.kubeconfig), questions(seeded, cluster.namespace)
    plain, again, hidden = (folder / name for name in ("a.json", "b.json", "hidden.json.gz"))

    def answers_while_still():
        before = cluster.pods()
        assert all(is_running(pod) or unschedulable(pod) for pod in before)
        assert len(before) > len(seeded.workloads)
        save(plain, *live)
        assert cluster.pods() == before
        moment = open_snapshot(plain).clock()
        with mock.patch.object(Client, "clock", return_value=moment):
            answers = [_answer(*each, live) for each in asked], _page(_Listed(cluster.client))
            save(again, *live)
        assert plain.read_bytes() == again.read_bytes()
        return answers

    expected, page = eventually(answers_while_still, timeout=600, interval=0.3)
    save(hidden, "--snapshot", plain, "--anonymise")
    rename, found = Renamer(open_snapshot(plain)).rename, []
    for (arguments, stdin), answer in zip(asked, expected, strict=True):
        if (saved := _answer(arguments, stdin, ("--snapshot", plain))) != answer:
            found.append((arguments, answer, saved))
        if not stdin:  # A manifest has the real names.
            renamed = [_renamed(each, rename) for each in arguments]
            other = _answer(renamed, "", ("--snapshot", hidden))
            if figures(other) != figures(answer):
                found.append((("anonymised", *arguments), figures(answer), figures(other)))
    if (saved := _page(SavedSource(open_snapshot(plain)))) != page:
        found.append((("dashboard",), page, saved))
    return found


def save(path, *flags):
    done = call_ballast("snapshot", path, *flags)
    assert done.returncode == 0, done.stderr


def figures(answer):
    """All of it but its text, in order."""
    if isinstance(answer, dict):
        return [figures(each) for each in answer.values()]
    if isinstance(answer, list | tuple):
        return [figures(each) for each in answer]
    return "text" if isinstance(answer, str) else answer


def _renamed(argument, rename):
    start, sign, name = argument.rpartition("=" if "=" in argument else "/")
    is_name = "=" in argument or name in ("w0", "lone") or name.startswith("test-")
    return start + sign + rename(name) if is_name else argument


def _answer(arguments, stdin, source):
    done = call_ballast(*arguments, *source, "-o", "json", stdin=stdin)
    if not done.stdout:  # Such as a plan for pods that no instance type can run.
        assert arguments[0] == "plan", done.stderr
        return done.returncode, done.stderr.splitlines()[-1]
    answer = json.loads(done.stdout)
    answer.pop("seconds", None)  # How long a plan took.
    if arguments[0] == "check":
        del answer["cluster"]["source"]
    return done.returncode, answer


def _page(source):
    source.start(Supervisor())
    overviews = Overviews(source, "")
    return msgspec.to_builtins(eventually(lambda: overviews.get(PageQuery()).view))


class _Listed(ClusterSource):
    """The live dashboard's first lists, without the thread that then watches each."""

    def start(self, supervisor):
        for watch in self._watches:
            watch.load()
