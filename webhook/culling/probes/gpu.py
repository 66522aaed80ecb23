"""GPU use by pod, from one Prometheus query."""

import asyncio
import math
from typing import Literal

import aiohttp
import msgspec
from yarl import URL

from webhook.culling.evidence import Cause
from webhook.culling.notebook import Ref
from webhook.culling.probes.fetch import ProbeFailed, fetch

# A series with all of the DCGM exporter's labels is about 600 bytes: room for 25,000 GPUs.
_MAX_BYTES = 16 * 1024 * 1024


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct, rename="camel"):
    result_type: Literal["vector"]
    result: list[_Series]


class _Answer(msgspec.Struct):
    status: Literal["success"]
    data: _Vector


async def gpu_use(
    session: aiohttp.ClientSession, prometheus: str, query: str, timeout: float
) -> dict[Ref, float]:
    """The busiest GPU of each pod that the query has a number for. Raises ProbeFailed."""
    url = (URL(prometheus) / "api/v1/query").with_query(query=query)
    try:
        async with asyncio.timeout(timeout):
            reply = await fetch(session, url, "the query", _MAX_BYTES)
        samples = [(s.metric, float(s.value[1])) for s in reply.read(_Answer).data.result]
    except ProbeFailed as failure:
        raise ProbeFailed(Cause.GPU_UNKNOWN, f"Prometheus: {failure.problem.detail}") from None
    except (TimeoutError, ValueError):
        raise ProbeFailed(Cause.GPU_UNKNOWN, "Prometheus gave no numbers in time") from None

    use: dict[Ref, float] = {}
    for labels, value in samples:
        # Unless the scrape honours labels, `pod` is the exporter and `exported_pod` the workload.
        prefix = "exported_" if "exported_pod" in labels else ""
        namespace = labels.get(f"{prefix}namespace") or labels.get("namespace", "")
        pod = Ref(namespace, labels.get(f"{prefix}pod", ""))
        if not math.isnan(value):
            use[pod] = max(value, use.get(pod, value))
    return use
