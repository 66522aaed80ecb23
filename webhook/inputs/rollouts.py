"""Reads a workload's rollout strategy, and tells whether its images have changed."""

import re
from hashlib import sha256

import msgspec

from webhook.api.objects import Fields, LabelSelector
from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document

# A snapshot holds no images. A workload there has a digest of its images in this field.
IMAGES_DIGEST = "imagesDigest"


class RollingLimits(Fields):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    partition: int = 0


class Strategy(Fields):
    type: str = "RollingUpdate"
    rolling_update: RollingLimits = RollingLimits()


STOP_FIRST = Strategy(rolling_update=RollingLimits(max_surge=0, max_unavailable=1))


class RolloutSpec(Fields):
    """The fields that govern the rollout of a Deployment, a StatefulSet or a DaemonSet."""

    replicas: int | None = None
    selector: LabelSelector | None = None
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    paused: bool = False


def images_digest(workload: Document) -> str:
    """A digest of the images and of the variables' names.

    The variables' values are left out, because a short secret could be guessed from its digest.
    """
    body = Field(workload.body)
    if IMAGES_DIGEST in workload.body:
        return body.at(IMAGES_DIGEST).text()
    spec = body.at("spec", "template", "spec")
    named = [
        (each.at("image").text(), [one.at("name").text() for one in each.at("env").each()])
        for key in ("initContainers", "containers")
        for each in spec.at(key).each()
    ]
    return sha256(msgspec.json.encode(named)).hexdigest()[:12]


def read_rollout(workload: Document) -> RolloutSpec:
    """Read the rollout's fields. A value that the API server would refuse is an error."""
    spec = workload.read_strictly(RolloutSpec, "spec")
    for field, strategy, other in (
        ("strategy", spec.strategy, "Recreate"),
        ("updateStrategy", spec.update_strategy, "OnDelete"),
    ):
        if strategy.type not in ("RollingUpdate", other):
            raise workload.error(f"spec.{field}.type: there is no {strategy.type[:40]!r}")
        limits = strategy.rolling_update.max_surge, strategy.rolling_update.max_unavailable
        for limit in limits:
            require_amount(workload, f"spec.{field}.rollingUpdate", limit)
        if all(limit in (0, "0%") for limit in limits):
            raise workload.error(f"spec.{field}: maxSurge and maxUnavailable cannot both be 0")
    return spec


def require_amount(document: Document, field: str, amount: int | str | None) -> None:
    is_percentage = isinstance(amount, str) and re.fullmatch("[0-9]{1,9}%", amount)
    if not (amount is None or is_percentage or (isinstance(amount, int) and amount >= 0)):
        problem = f"{str(amount)[:40]!r} must be a whole number with no quotes, or like 25%"
        raise document.error(f"{field}: {problem}")
