"""Putting many pods before the real scheduler, and reading back what it did with them."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import eventually
from webhook.api.objects import Condition, Fields, Object
from webhook.kube.errors import ApiError
from webhook.kube.resources import NODES, PODS, VALIDATING_WEBHOOKS
from webhook.kube.watch import Watch
from webhook.sandbox import launcher, shipped


class _Spec(Fields):
    node_name: str = ""


class _Status(Fields):
    conditions: tuple[Condition, ...] = ()


class _Pod(Object):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _is_refusal(condition):
    """A claim that has yet to be made or seen holds a pod up only for a moment."""
    is_passing = any(word in condition.message for word in ("ephemeral volume", "not found"))
    return condition.reason == "Unschedulable" and not is_passing


class Outcomes:
    """A watch on one namespace, cheap enough to leave the machine to what is being measured."""

    def __init__(self, client, namespace):
        self.nodes = {}  # By pod name.
        self.unschedulable = set()
        self.bound_at = []
        self._watch = Watch(client, PODS, _Pod, self, namespace=namespace)
        self._stop = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._watch.run, args=(self._stop,), daemon=True).start()
        eventually(lambda: self._watch.listed)
        return self

    def __exit__(self, *exception):
        self._stop.set()

    def wait_for(self, count, timeout=300):
        """Until this many pods are each bound or found unschedulable."""
        eventually(lambda: len(self.nodes) + len(self.unschedulable), count, timeout=timeout)

    def undecided(self, names):
        return [name for name in names if name not in self.nodes and name not in self.unschedulable]

    def put(self, pod):
        name = pod.metadata.name
        self.unschedulable.discard(name)
        if pod.spec.node_name and name not in self.nodes:
            self.nodes[name] = pod.spec.node_name
            self.bound_at.append(time.perf_counter())
        elif any(map(_is_refusal, pod.status.conditions)):
            self.unschedulable.add(name)

    def remove(self, metadata):
        self.unschedulable.discard(metadata.name)

    def begin_list(self):
        pass

    end_list = begin_list


def create_all(client, resource, manifests):
    """In no particular order."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda manifest: client.create(resource, manifest), manifests))


def delete_all(client, resource, namespace=None):
    """The API server gives up on a request after a minute, and keeps what it has done by then."""
    while True:
        try:
            client.request(
                "DELETE", resource.path(namespace), {"gracePeriodSeconds": 0}, timeout=300
            )
            return
        except ApiError as error:
            if "504" not in str(error):
                raise


def clear(client, namespace):
    delete_all(client, PODS, namespace)
    delete_all(client, NODES)


@contextlib.contextmanager
def without_ballast(replica):
    """Stock Kubernetes, whose API server does not even try the binding webhook."""
    client = replica.sandbox.client
    rules = client.get(VALIDATING_WEBHOOKS, shipped.NAME)["webhooks"][-1]["rules"]

    def set_rules(value):
        patch = [{"op": "add", "path": "/webhooks/-1/rules", "value": value}]
        client.patch(VALIDATING_WEBHOOKS, shipped.NAME, patch)

    replica.kill()
    set_rules([])
    try:
        yield
    finally:
        set_rules(rules)


def with_ballast(replica):
    """Start the replica, and return the shipped scheduler configuration that calls it."""
    replica.start()
    launcher.connect(replica)
    return replica.scheduler_config()


def guard_is_on(client):
    return not client.get(VALIDATING_WEBHOOKS, shipped.NAME)["webhooks"][-1].get("matchConditions")
