"""Stands in for every node's kubelet: bound pods become Ready, and deleted ones go away.

Nothing runs. A pod that the caller has marked Succeeded or Failed is left as it is.
"""

import contextlib
import logging
import queue
import threading
import time

from webhook.api.objects import Fields, Metadata, Object
from webhook.api.timestamps import format_timestamp
from webhook.kube.client import ApiError, Client, Conflict, Invalid, NotFound
from webhook.kube.resources import PODS
from webhook.kube.watch import Watch

_WORKERS = 4
_CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")

# In a sandbox the API server goes away on purpose, so drop this watch's warnings.
logging.getLogger(Watch.__module__).addFilter(lambda record: record.threadName != "kubelet")


class _Phase(Fields):
    phase: str = "Pending"


class _BoundPod(Object):
    status: _Phase = _Phase()


class Kubelet:
    """Stop this kubelet to hold pods in Pending or Terminating. It catches up when restarted."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._run: _Run | None = None

    def start(self) -> None:
        self._run = self._run or _Run(self._client)

    def stop(self) -> None:
        if self._run:
            self._run.stop.set()
            self._run = None


class _Run:
    """A watch on bound pods, and the workers that act on what it sees."""

    def __init__(self, client: Client) -> None:
        self.stop = threading.Event()
        self._client = client
        self._work: queue.SimpleQueue[Metadata] = queue.SimpleQueue()
        watch = Watch(client, PODS, _BoundPod, self, fields="spec.nodeName!=")
        for target in (watch.run, *[self._drain] * _WORKERS):
            threading.Thread(target=target, args=(self.stop,), name="kubelet", daemon=True).start()

    def put(self, item: _BoundPod) -> None:
        if item.metadata.deletion_timestamp or item.status.phase == "Pending":
            self._work.put(item.metadata)

    def remove(self, metadata: Metadata) -> None:
        """Nothing is kept, so nothing is forgotten."""

    def begin_list(self) -> None:
        """A listed pod is treated like a watched one."""

    end_list = begin_list

    def _drain(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with contextlib.suppress(queue.Empty):
                pod = self._work.get(timeout=1)
                try:
                    if not stop.is_set():
                        self._act(pod)
                except (NotFound, Conflict, Invalid):
                    pass  # The pod is gone or has changed, and the watch will say so.
                except ApiError:
                    stop.wait(0.2)
                    self._work.put(pod)

    def _act(self, pod: Metadata) -> None:
        if pod.deletion_timestamp:
            self._client.delete(PODS, pod.name, pod.namespace, uid=pod.uid, grace_seconds=0)
            return
        now = format_timestamp(time.time())
        conditions = [
            {"type": name, "status": "True", "lastTransitionTime": now} for name in _CONDITIONS
        ]
        running = {
            "metadata": {"resourceVersion": pod.resource_version},
            "status": {"phase": "Running", "startTime": now, "conditions": conditions},
        }
        self._client.patch(PODS, pod.name, running, pod.namespace, subresource="status")
