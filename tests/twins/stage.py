"""One control plane, on which many pairs of twins run at once.

Each twin has a namespace and a pool of nodes. The webhook is called for one twin of each pair, by
way of two replicas whose connection to the API server can be slowed.
"""

import contextlib
import signal
import threading
from collections import defaultdict

from tests.support.relay import Relay
from tests.support.serving import Pair, kubeconfig_through
from tests.support.waiting import eventually
from webhook.api.objects import Condition, Fields, Object
from webhook.kube import resources
from webhook.kube.resources import Resource
from webhook.kube.watch import Watch
from webhook.sandbox import objects, shipped

WITH_BALLAST = "with-ballast"  # Labels of a twin's namespace.
REFUSING = "refusing"
REBALANCED = "rebalanced"
CONTROLLERS = {
    each.kind: each for each in (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.JOBS)
}


class _Spec(Fields):
    node_name: str = ""
    node_selector: dict[str, str] | None = None


class _Status(Fields):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0


class Seen(Object):
    """A pod or a controller."""

    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Shelf:
    """All objects of one kind, by namespace and uid. Polling the API server would cost far more."""

    def __init__(self):
        self._items = defaultdict(dict)

    def __getitem__(self, namespace):
        return list(self._items[namespace].values())

    def put(self, item):
        self._items[item.metadata.namespace][item.metadata.uid] = item

    def remove(self, metadata):
        self._items[metadata.namespace].pop(metadata.uid, None)

    def begin_list(self):
        self._items.clear()

    def end_list(self):
        pass


class Stage:
    def __init__(self, sandbox, pair, network):
        self.sandbox, self.client, self.pair, self._network = sandbox, sandbox.client, pair, network
        self.seen = {kind: _Shelf() for kind in ("Pod", *CONTROLLERS)}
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

    def catch_up(self):
        with self._restarting:
            self.pair.leader().catch_up()

    def await_leaders_work(self, is_done):
        """Other twins could kill one leader after another, before any had got round to it."""
        if not is_done():
            with self._restarting:
                eventually(is_done)

    def change_leader(self, how):
        with self._restarting:
            number = signal.SIGKILL if how == "kill" else signal.SIGTERM
            self.pair.restart(self.pair.leader(), number)


@contextlib.contextmanager
def stage(sandbox, installed, *flags):
    """`installed` is the replica that the shipped webhooks call. The pair takes over its port."""
    client, stop = sandbox.client, threading.Event()
    installed.kill()
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(Relay([sandbox.port]))
        served = f"--namespaces={WITH_BALLAST} notin (no)"
        pair = Pair(sandbox, installed.port, "--rescue-after=1s", served, *flags)
        for replica in pair.replicas:
            replica.kubeconfig = kubeconfig_through(network, installed.kubeconfig)
        for resource, manifest in _props():
            client.create(resource, manifest)
            stack.callback(client.delete, resource, manifest["metadata"]["name"])
        for resource in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS):
            stack.enter_context(_called_only_with_ballast(client, resource))
        sandbox.configure_scheduler({"podMaxBackoffSeconds": 1})
        stack.enter_context(pair)
        stack.callback(stop.set)
        built = Stage(sandbox, pair, network)
        for kind, resource in (CONTROLLERS | {"Pod": resources.PODS}).items():
            watch = Watch(client, resource, Seen, built.seen[kind])
            threading.Thread(target=watch.run, args=(stop,), daemon=True).start()
            eventually(lambda watch=watch: watch.listed)
        pair.wait_until_called()
        yield built


@contextlib.contextmanager
def _called_only_with_ballast(client, resource):
    path = "/webhooks/0/namespaceSelector/matchExpressions/0"
    test = {"key": WITH_BALLAST, "operator": "NotIn", "values": ["no"]}
    client.patch(resource, shipped.NAME, [{"op": "add", "path": path, "value": test}])
    yield
    client.patch(resource, shipped.NAME, [{"op": "remove", "path": path}])


def _props():
    """Policies, priorities, and a rule that refuses 3 creations in 16, by their random uid."""

    def prop(version, kind, plural, name, **fields):
        return Resource(version, kind, plural, False), {"metadata": {"name": name}, **fields}

    priority = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"
    yield prop(*priority, "low", value=-5)
    yield prop(*priority, "harmless", value=0, preemptionPolicy="Never")
    spread = {"topologyKey": objects.ZONE, "podSelector": {"matchLabels": {"by": "policy"}}}
    spread["namespaceSelector"] = {"matchLabels": {WITH_BALLAST: "yes"}}
    yield resources.SPREAD_POLICIES, {"metadata": {"name": "twins"}, "spec": spread}
    moving = {
        "topologyKey": objects.ZONE,
        "podSelector": {"matchExpressions": [{"key": "by", "operator": "Exists"}]},
        "namespaceSelector": {"matchLabels": {WITH_BALLAST: "yes", REBALANCED: "yes"}},
        "rebalance": {"mode": "Enforce", "after": "0s"},
    }
    yield resources.SPREAD_POLICIES, {"metadata": {"name": "rebalanced"}, "spec": moving}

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
