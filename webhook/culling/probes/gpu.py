"""GPU use by pod, from one Prometheus query."""

import asyncio
import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import aiohttp
import msgspec
from yarl import URL

from webhook.api.errors import InvalidInput
from webhook.culling.credentials import read_token, trust
from webhook.culling.evidence import ProblemCause
from webhook.culling.probes.fetch import ProbeFailed, fetch
from webhook.culling.settings import DEFAULT_GPU_QUERY, CullSettings

PodKey = tuple[str, str]

# A series with all of the DCGM exporter's labels takes about 600 bytes, so 25,000 series fit.
_MAX_BYTES = 16 * 1024 * 1024


class GpuReading(NamedTuple):
    # The use of the pod's busiest device.
    percent: float
    # Whether the exporter calls one of the pod's devices a MIG slice.
    on_mig: bool
    # Whether the query returned a series that can show work on a MIG slice.
    sees_mig: bool


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct, rename="camel"):
    result_type: Literal["vector"]
    result: list[_Series]


class _QueryAnswer(msgspec.Struct):
    status: Literal["success"]
    data: _Vector


async def gpu_use(
    session: aiohttp.ClientSession, settings: CullSettings
) -> dict[PodKey, GpuReading]:
    """Ask Prometheus for each pod's GPU use. Raises ProbeFailed."""
    url = (URL(settings.prometheus_url) / "api/v1/query").with_query(query=settings.gpu_query)
    try:
        # Both files are read each time, since a service account's token and CA are replaced.
        file, tls = settings.prometheus_token_file, trust(settings.prometheus_ca_file)
        token = read_token(file) if file else settings.prometheus_token
        async with asyncio.timeout(settings.probe_timeout):
            reply = await fetch(
                session,
                url,
                "the query",
                follow=lambda _: True,
                headers={"Authorization": f"Bearer {token}"} if token else None,
                tls=tls,
                limit=_MAX_BYTES,
            )
        samples = [(s.metric, float(s.value[1])) for s in reply.read(_QueryAnswer).data.result]
    except ProbeFailed as failure:
        detail = f"Prometheus: {failure.problem.detail}"
    except InvalidInput as error:
        detail = f"the token or CA for Prometheus: {error}"
    except (TimeoutError, ValueError):
        detail = "Prometheus gave no numbers in time"
    else:
        return by_pod(samples, settings.gpu_query)
    raise ProbeFailed(ProblemCause.GPU_UNKNOWN, detail)


def by_pod(
    samples: Iterable[tuple[Mapping[str, str], float]], query: str
) -> dict[PodKey, GpuReading]:
    """Turn the query's samples into one reading for each pod.

    The series of a time-sliced GPU names just one of its pods at a time. So every pod that has been
    named for a device gets that device's highest figure.
    """
    numbers = [(labels, value) for labels, value in samples if not math.isnan(value)]
    devices: dict[tuple[str, ...] | None, float] = {}
    for labels, value in numbers:
        if device := _device(labels):
            devices[device] = max(value, devices.get(device, value))

    is_own_query = query != DEFAULT_GPU_QUERY
    all_see_mig = is_own_query and ("DCGM_FI_PROF" in query or "DCGM_FI_DEV_GPU_UTIL" not in query)
    readings: dict[PodKey, GpuReading] = {}
    for labels, value in numbers:
        pod = _pod(labels)
        before = readings.get(pod, GpuReading(value, False, all_see_mig))
        readings[pod] = GpuReading(
            percent=max(before.percent, devices.get(_device(labels), value)),
            on_mig=before.on_mig or bool(labels.get("GPU_I_ID") or labels.get("GPU_I_PROFILE")),
            sees_mig=before.sees_mig or labels.get("signal") == "engine",
        )
    return readings


def _pod(labels: Mapping[str, str]) -> PodKey:
    # Unless the scrape sets honor_labels, `pod` names the exporter and `exported_pod` the workload.
    prefix = "exported_" if "exported_pod" in labels else ""
    namespace = labels.get(f"{prefix}namespace") or labels.get("namespace", "")
    return namespace, labels.get(f"{prefix}pod", "")


def _device(labels: Mapping[str, str]) -> tuple[str, ...] | None:
    return (labels["UUID"], labels.get("GPU_I_ID", "")) if "UUID" in labels else None
