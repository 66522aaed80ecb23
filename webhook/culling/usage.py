"""CPU use from the metrics API and GPU use from Prometheus, which protect jobs that are silent."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import aiohttp
import msgspec

from webhook.api.errors import BallastError
from webhook.api.objects import Fields, Object, ResourceList
from webhook.api.quantity import parse_amount
from webhook.culling.evidence import Cause, Problem, Usage
from webhook.culling.notebook import POD_LABEL, Notebook, NotebookPod, Ref
from webhook.culling.probes.fetch import ProbeFailed
from webhook.culling.probes.gpu import gpu_use
from webhook.culling.settings import CullSettings
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import Resource

T = TypeVar("T")

POD_METRICS = Resource("metrics.k8s.io/v1beta1", "PodMetrics", "pods", True)

# Stops that come together share one Prometheus query, if it is no older than this.
_FRESH = 1.0
_CPU_FAILED = Problem(Cause.CPU_UNKNOWN, "the metrics API fails")
_NO_CPU_SAMPLE = Problem(Cause.CPU_UNKNOWN, "the metrics API has no sample for its pod")
_NO_GPU_SERIES = Problem(Cause.GPU_UNKNOWN, "the GPU query has no series for its pod")


class _ContainerMetrics(Fields):
    name: str
    usage: ResourceList


class _PodMetrics(Object):
    containers: tuple[_ContainerMetrics, ...] = ()

    @property
    def millicores(self) -> int | None:
        # The mesh's proxy is busy with the mesh, whatever the user does.
        used = [c.usage["cpu"] for c in self.containers if c.name != "istio-proxy"]
        return sum(parse_amount("cpu", each) for each in used) if used else None


_UNREADABLE = (BallastError, msgspec.DecodeError, KeyError)


class _Shared(Generic[T]):
    """One answer for every caller, asked for again once it is too old."""

    def __init__(self, ask: Callable[[], Awaitable[T]]) -> None:
        self._ask = ask
        self._lock = asyncio.Lock()
        self._answer: T
        self._answered = -math.inf

    async def get(self, max_age: float) -> T:
        oldest = time.monotonic() - max_age
        async with self._lock:
            if self._answered < oldest:
                self._answer = await self._ask()
                self._answered = time.monotonic()
            return self._answer


class UsageProbe:
    def __init__(
        self, client: Client, session: aiohttp.ClientSession, settings: CullSettings
    ) -> None:
        self._client = client
        self._session = session
        self._settings = settings
        self._cpu = _Shared(lambda: asyncio.to_thread(self._list_cpu))
        self._gpu = _Shared(self._query_gpu)

    async def ask(self, notebook: Notebook, pod: NotebookPod | None, fresh: bool) -> Usage:
        """Read from answers that the whole pass shares, or afresh before a stop."""
        ref = Ref(notebook.ref.namespace, pod.name if pod else f"{notebook.ref.name}-0")
        max_age = self._settings.period / 2

        cpu: int | Problem | None
        listed = await self._cpu.get(max_age)
        if not isinstance(listed, dict):
            cpu = listed
        elif fresh:
            cpu = await asyncio.to_thread(self._get_cpu, ref, expected=pod is not None)
        else:
            cpu = listed.get(ref)

        gpu: float | Problem | None = None
        if self._settings.prometheus_url:
            series = await self._gpu.get(min(max_age, _FRESH) if fresh else max_age)
            gpu = series.get(ref, _NO_GPU_SERIES) if isinstance(series, dict) else series
            if isinstance(gpu, Problem) and not notebook.gpus:
                gpu = None

        return Usage(
            millicores=None if isinstance(cpu, Problem) else cpu,
            gpu_percent=None if isinstance(gpu, Problem) else gpu,
            problems=tuple(each for each in (cpu, gpu) if isinstance(each, Problem)),
        )

    def _list_cpu(self) -> dict[Ref, int | None] | Problem | None:
        """None where the cluster has no metrics API."""
        try:
            # Discovery needs no right, so it tells a missing API from a missing permission.
            self._client.request("GET", f"/apis/{POD_METRICS.api_version}")
        except NotFound:
            return None
        except BallastError:
            return _CPU_FAILED
        try:
            pods = self._client.list(POD_METRICS, into=_PodMetrics, labels=POD_LABEL)
            return {Ref(p.metadata.namespace, p.metadata.name): p.millicores for p in pods}
        except _UNREADABLE:
            return _CPU_FAILED

    def _get_cpu(self, pod: Ref, expected: bool) -> int | Problem | None:
        try:
            used = self._client.get(
                POD_METRICS, pod.name, pod.namespace, into=_PodMetrics
            ).millicores
        except NotFound:
            used = None
        except _UNREADABLE:
            return _CPU_FAILED
        return _NO_CPU_SAMPLE if used is None and expected else used

    async def _query_gpu(self) -> dict[Ref, float] | Problem:
        settings = self._settings
        try:
            return await gpu_use(
                self._session, settings.prometheus_url, settings.gpu_query, settings.probe_timeout
            )
        except ProbeFailed as failure:
            return failure.problem
