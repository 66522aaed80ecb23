"""Reads CPU use from the metrics API and GPU use from Prometheus, to protect silent jobs."""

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
from webhook.culling.evidence import NotebookProblem, PodUsage, ProblemCause
from webhook.culling.notebook import Notebook
from webhook.culling.probes.fetch import ProbeFailed
from webhook.culling.probes.gpu import GpuReading, PodKey, gpu_use
from webhook.culling.settings import CullSettings
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import Resource

T = TypeVar("T")

POD_METRICS = Resource("metrics.k8s.io/v1beta1", "PodMetrics", "pods", True)

# Stops that happen together share one Prometheus query, if it is at most this many seconds old.
_FRESH = 1.0
_CPU_FAILED = NotebookProblem(ProblemCause.CPU_UNKNOWN, "the metrics API fails")
_NO_CPU_SAMPLE = NotebookProblem(
    ProblemCause.CPU_UNKNOWN, "the metrics API has no sample for its pod"
)
_NO_GPU_SERIES = NotebookProblem(
    ProblemCause.GPU_UNKNOWN, "the GPU query has no series for its pod"
)
_BLIND_TO_MIG = NotebookProblem(
    ProblemCause.GPU_UNKNOWN,
    "DCGM_FI_DEV_GPU_UTIL does not show work on a MIG slice",
    "export DCGM_FI_PROF_GR_ENGINE_ACTIVE, which the default GPU_QUERY reads",
)


class _ContainerMetrics(Fields):
    name: str
    usage: ResourceList


class _PodMetrics(Object):
    containers: tuple[_ContainerMetrics, ...] = ()

    @property
    def millicores(self) -> int | None:
        # Istio's proxy uses CPU whatever the user does, so it is not counted.
        used = [c.usage["cpu"] for c in self.containers if c.name != "istio-proxy"]
        return sum(parse_amount("cpu", each) for each in used) if used else None


_UNREADABLE = (BallastError, msgspec.DecodeError, KeyError)


class _Shared(Generic[T]):
    """Caches one answer for all callers, and asks again once that answer is too old."""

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
    """Reads the usage of the pods under one label selector. CPU use needs a Kubernetes client."""

    def __init__(
        self,
        client: Client | None,
        pod_labels: str,
        session: aiohttp.ClientSession,
        settings: CullSettings,
    ) -> None:
        self._client = client
        self._pod_labels = pod_labels
        self._session = session
        self._settings = settings
        self._cpu = _Shared(lambda: asyncio.to_thread(self._list_cpu))
        self._gpu = _Shared(self._query_gpu)

    async def ask(self, notebook: Notebook, fresh: bool) -> PodUsage:
        """The pod's usage, from answers that the whole pass shares unless `fresh` is set."""
        pod, max_age = notebook.pod_key, self._settings.period / 2

        cpu: int | NotebookProblem | None = None
        if pod and self._client:
            listed = await self._cpu.get(max_age)
            if not isinstance(listed, dict):
                cpu = listed
            elif fresh:
                cpu = await asyncio.to_thread(self._get_cpu, pod, expected=notebook.pod is not None)
            else:
                cpu = listed.get(pod)

        gpu: float | NotebookProblem | None = None
        if self._settings.prometheus_url:
            readings = await self._gpu.get(min(max_age, _FRESH) if fresh else max_age)
            gpu = self._gpu_of(notebook, readings) if isinstance(readings, dict) else readings
            if isinstance(gpu, NotebookProblem) and not _may_use_gpu(notebook):
                gpu = None

        return PodUsage(
            millicores=None if isinstance(cpu, NotebookProblem) else cpu,
            gpu_percent=None if isinstance(gpu, NotebookProblem) else gpu,
            problems=tuple(each for each in (cpu, gpu) if isinstance(each, NotebookProblem)),
        )

    def _gpu_of(
        self, notebook: Notebook, readings: dict[PodKey, GpuReading]
    ) -> float | NotebookProblem:
        reading = readings.get(notebook.pod_key) if notebook.pod_key else None
        if reading is None:
            return _NO_GPU_SERIES
        on_mig = reading.on_mig or any("/mig-" in name for name in notebook.requests)
        if on_mig and not reading.sees_mig and reading.percent < self._settings.gpu_threshold:
            return _BLIND_TO_MIG
        return reading.percent

    def _list_cpu(self) -> dict[PodKey, int | None] | NotebookProblem | None:
        """The CPU use of every pod in millicores. None if the cluster has no metrics API."""
        assert self._client
        try:
            # Discovery needs no permission, so it can tell a missing API from a missing permission.
            self._client.request("GET", f"/apis/{POD_METRICS.api_version}")
        except NotFound:
            return None
        except BallastError:
            return _CPU_FAILED
        try:
            pods = self._client.list(POD_METRICS, into=_PodMetrics, labels=self._pod_labels)
            return {(p.metadata.namespace, p.metadata.name): p.millicores for p in pods}
        except _UNREADABLE:
            return _CPU_FAILED

    def _get_cpu(self, pod: PodKey, expected: bool) -> int | NotebookProblem | None:
        assert self._client
        namespace, name = pod
        try:
            used = self._client.get(POD_METRICS, name, namespace, into=_PodMetrics).millicores
        except NotFound:
            used = None
        except _UNREADABLE:
            return _CPU_FAILED
        return _NO_CPU_SAMPLE if used is None and expected else used

    async def _query_gpu(self) -> dict[PodKey, GpuReading] | NotebookProblem:
        try:
            return await gpu_use(self._session, self._settings)
        except ProbeFailed as failure:
            return failure.problem


def _may_use_gpu(notebook: Notebook) -> bool:
    """Whether the notebook has a GPU, a share of a GPU's memory, or a claimed device."""
    shares = any(amount and "gpu" in name.lower() for name, amount in notebook.requests.items())
    return bool(notebook.gpus or shares or (notebook.pod and notebook.pod.has_claims))
