"""One control plane, on which many pairs of twins run at once.

Each twin has a namespace, and a pool of nodes with a taint and topology keys of its own. The
webhook is called for one twin of each pair, by way of two replicas whose connection to the API
server can be slowed. Ballast and the scheduler are shared, so their troubles strike every twin.
"""

import contextlib
import signal
import threading
import time
from collections import defaultdict
from math import inf

from tests.support import volumes
from tests.support.relay import Relay
from tests.support.serving import Pair, kubeconfig_through
from tests.support.waiting import eventually
from tests.twins import timers
from tests.twins.apps import STORAGE_CLASS
from webhook.api.objects import Condition, Fields, Object, find_condition
from webhook.kube import resources
from webhook.kube.evictions import answers_eviction_probe
from webhook.kube.resources import Resource
from webhook.kube.watch import Watch
from webhook.sandbox import launcher, objects, shipped

WITH_BALLAST = "with-ballast"  # Labels of a twin's namespace.
REFUSING = "refusing"
_FREEZE = 6.0
# Moves halt while a tenth of all nodes are down. With this many idle ones for each pair of twins,
# one history's outage does not halt the moves of the others.
_IDLE_NODES = 80
CONTROLLERS = {
    each.kind: each for each in (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.JOBS)
}


class _Spec(Fields):
    node_name: str = ""
    volume_name: str = ""


class _Status(Fields):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0


class Seen(Object):
    """A pod, a claim or a controller."""

    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Shelf:
    """All objects of one kind, by namespace and uid. Polling the API server would cost far more."""

    def __init__(self):
        self._items = defaultdict(dict)
        self.preempted = defaultdict(dict)
        self.changed_at = defaultdict(float)

    def __getitem__(self, namespace):
        return list(self._items[namespace].values())

    def put(self, item):
        namespace, uid = item.metadata.namespace, item.metadata.uid
        disruption = find_condition(item.status.conditions, "DisruptionTarget")
        if disruption and disruption.reason == "PreemptionByScheduler":
            self.preempted[namespace][uid] = item
        known, self._items[namespace][uid] = self._items[namespace].get(uid), item
        if not known or (known.spec, known.status.phase) != (item.spec, item.status.phase):
            self.changed_at[namespace] = time.monotonic()

    def remove(self, metadata):
        self._items[metadata.namespace].pop(metadata.uid, None)
        self.changed_at[metadata.namespace] = time.monotonic()

    def begin_list(self):
        self._items.clear()

    def end_list(self):
        pass


class Stage:
    def __init__(self, sandbox, pair, network, at_once):
        self.sandbox, self.client, self.pair, self._network = sandbox, sandbox.client, pair, network
        self.seen = {kind: _Shelf() for kind in ("Pod", "Claim", *CONTROLLERS)}
        self.at_once, self.places = at_once, threading.Semaphore(at_once)
        self._holding, self._resumed_at = threading.Lock(), 0.0
        self.led_since = 0.0  # A new leader begins every wait again.
        self._lags, self._restarting = [0.0], threading.Lock()

    @contextlib.contextmanager
    def lagging(self, seconds):
        """It slows Ballast's watches for every twin on the stage."""
        self._lags.append(seconds)
        self._network.delay = max(self._lags)
        try:
            yield
        finally:
            self._lags.remove(seconds)
            self._network.delay = max(self._lags)

    @contextlib.contextmanager
    def scheduler_held(self, how):
        """Pods queue up meanwhile. After a restart, the scheduler meets them in another order."""
        with self._holding:
            self.sandbox.scheduler.send_signal(signal.SIGSTOP)
            try:
                yield
            finally:
                if how == "restart":
                    self.sandbox.restart_scheduler()
                self.sandbox.scheduler.send_signal(signal.SIGCONT)
                self._resumed_at = time.monotonic()

    def scheduling_since(self):
        return time.monotonic() if self._holding.locked() else self._resumed_at

    def catch_up(self):
        with self._restarting:
            self.pair.leader().catch_up()

    def await_leaders_work(self, is_done):
        """Other twins could kill one leader after another, before any had got round to it."""
        if not is_done():
            with self._restarting:
                eventually(is_done)

    def upset_leader(self, how, begun):
        """`begun` is set as the signal is sent."""
        try:
            with self._restarting:
                leader, self.led_since = self.pair.leader(), inf
                begun.set()
                if how == "freeze":
                    leader.process.send_signal(signal.SIGSTOP)
                    time.sleep(_FREEZE)
                    leader.process.send_signal(signal.SIGCONT)
                else:
                    self.pair.restart(leader, signal.SIGKILL if how == "kill" else signal.SIGTERM)
                self.pair.leader()
        finally:
            self.led_since = time.monotonic()
            begun.set()

    def post_to_leader(self, path, body):
        with self._restarting:
            return self.pair.leader().post(path, body)


@contextlib.contextmanager
def stage(sandbox, installed, *flags, at_once=4, makes_moves=False):
    """`installed` is the replica that the shipped webhooks call. The pair takes over its port.

    `makes_moves` says that a history may wait for a move while another has lost a zone.
    """
    client, stop = sandbox.client, threading.Event()
    installed.kill()
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(Relay([sandbox.port]))
        served = f"--namespaces={WITH_BALLAST} notin (no)"
        pair = Pair(sandbox, installed.port, *timers.FLAGS, served, *flags)
        for replica in pair.replicas:
            replica.kubeconfig = kubeconfig_through(network, installed.kubeconfig)
        for resource, manifest in _props():
            client.create(resource, manifest)
            stack.callback(client.delete, resource, manifest["metadata"]["name"])
        if holds_evictions := "--surge-evictions" in flags:
            stack.enter_context(launcher.evictions_sent_to(installed))
        for resource in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS):
            stack.enter_context(_called_only_with_ballast(client, resource))
        stack.callback(client.request, "DELETE", resources.NODES.path(), {"labelSelector": "idle"})
        for index in range(_IDLE_NODES * at_once if makes_moves else 0):
            taints = [{"key": "pool", "effect": "NoSchedule"}]
            sandbox.add_node(f"idle-{index}", labels={"idle": ""}, taints=taints)
        stack.enter_context(volumes.provisioner(client, objects.ZONE))
        sandbox.configure_scheduler({"podMaxBackoffSeconds": 1})
        stack.enter_context(pair)
        stack.callback(stop.set)
        built = Stage(sandbox, pair, network, at_once)
        watched = CONTROLLERS | {"Pod": resources.PODS, "Claim": resources.CLAIMS}
        for kind, resource in watched.items():
            watch = Watch(client, resource, Seen, built.seen[kind])
            threading.Thread(target=watch.run, args=(stop,), daemon=True).start()
            eventually(lambda watch=watch: watch.listed)
        pair.wait_until_called()
        if holds_evictions:
            eventually(lambda: answers_eviction_probe(client, "default"))
        yield built


@contextlib.contextmanager
def _called_only_with_ballast(client, resource):
    path = "/webhooks/0/namespaceSelector/matchExpressions/0"
    test = {"key": WITH_BALLAST, "operator": "NotIn", "values": ["no"]}
    client.patch(resource, shipped.NAME, [{"op": "add", "path": path, "value": test}])
    yield
    client.patch(resource, shipped.NAME, [{"op": "remove", "path": path}])


def _props():
    """Priorities, a storage class, and a rule that refuses 3 creations in 16, by their uid."""

    def prop(version, kind, plural, name, **fields):
        return Resource(version, kind, plural, False), {"metadata": {"name": name}, **fields}

    priority = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"
    yield prop(*priority, "low", value=-5)
    yield prop(*priority, "high", value=1000)
    yield resources.STORAGE_CLASSES, volumes.storage_class(STORAGE_CLASS)

    version, kind = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    matching = {
        "resourceRules": [pods | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {REFUSING: "yes"}},
    }
    check = "!has(object.metadata.ownerReferences) || !dyn(object.metadata).uid.matches('^[012]')"
    rule = {"matchConstraints": matching, "validations": [{"expression": check}]}
    yield prop(version, kind, "validatingadmissionpolicies", "refuse", spec=rule)
    bound = {"policyName": "refuse", "validationActions": ["Deny"]}
    yield prop(version, f"{kind}Binding", "validatingadmissionpolicybindings", "refuse", spec=bound)
