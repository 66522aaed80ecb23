"""What a pod says about being evicted, to Ballast and to other tools.

The API server enforces none of it.
"""

from functools import lru_cache
from math import inf
from typing import NamedTuple

from webhook.api import annotations
from webhook.api.duration import parse_duration
from webhook.api.errors import InvalidInput
from webhook.api.objects import Pod
from webhook.api.timestamps import parse_timestamp

DO_NOT_DISRUPT = annotations.DO_NOT_DISRUPT
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DISPOSABLE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
EVICT = "descheduler.alpha.kubernetes.io/evict"
_DEFAULT_GRACE = 30


class EvictionTerms(NamedTuple):
    undisrupted_until: float = 0.0  # From DO_NOT_DISRUPT, in seconds since the epoch.
    safe_to_evict: bool | None = None  # "on-completion" is False: a running pod has not completed.
    prefers_to_stay: bool = False
    invites_eviction: bool = False  # From the EVICT annotation.
    declines_rebalancing: bool = False
    has_empty_dir: bool = False  # Of any medium, as `kubectl drain` counts them.
    # By name: the emptyDirs on disk and the hostPaths that DISPOSABLE_VOLUMES does not list.
    kept_empty_dirs: tuple[str, ...] = ()
    kept_host_paths: tuple[str, ...] = ()
    lists_disposable_volumes: bool = False
    is_starting: bool = False  # The pod is bound but still Pending, so no budget protects it.
    declines_surge: bool = False
    grace_seconds: int = _DEFAULT_GRACE

    def opt_outs(self, now: float) -> list[str]:
        """The annotations by which the pod asks other tools to leave it running."""
        asking = {
            DO_NOT_DISRUPT: now < self.undisrupted_until,
            SAFE_TO_EVICT: self.safe_to_evict is False,
            PREFER_NO_EVICTION: self.prefers_to_stay and not self.invites_eviction,
        }
        return [annotation for annotation, asks in asking.items() if asks]

    def opt_out(self, now: float) -> str | None:
        return next(iter(self.opt_outs(now)), None)


NO_TERMS, _STARTING = EvictionTerms(), EvictionTerms(is_starting=True)
_NOTES = {DO_NOT_DISRUPT, SAFE_TO_EVICT, DISPOSABLE_VOLUMES, PREFER_NO_EVICTION, EVICT}
_SAFETY = {"true": True, "false": False, "on-completion": False}
_shared_terms = lru_cache(maxsize=256)(EvictionTerms)


def eviction_terms_of(pod: Pod) -> EvictionTerms:
    notes = pod.metadata.annotations or {}
    is_starting = pod.status.phase == "Pending" and bool(pod.spec.node_name)
    volumes = [each for each in pod.spec.volumes or () if each.empty_dir or each.host_path]
    declines_rebalancing = annotations.declines_rebalancing(pod.metadata)
    declines_surge = annotations.declines_surge(pod.metadata)
    grace = pod.spec.termination_grace_period_seconds
    grace = _DEFAULT_GRACE if grace is None else grace
    is_plain = not (volumes or declines_rebalancing or declines_surge) and grace == _DEFAULT_GRACE
    if is_plain and _NOTES.isdisjoint(notes):
        return _STARTING if is_starting else NO_TERMS
    disposable = [name.strip() for name in notes.get(DISPOSABLE_VOLUMES, "").split(",")]
    kept = [volume for volume in volumes if volume.name not in disposable]
    return _shared_terms(
        _undisrupted_until(pod, notes[DO_NOT_DISRUPT]) if DO_NOT_DISRUPT in notes else 0.0,
        _SAFETY.get(notes.get(SAFE_TO_EVICT, "").lower()),
        PREFER_NO_EVICTION in notes,
        EVICT in notes,
        declines_rebalancing,
        any(volume.empty_dir for volume in volumes),
        tuple([each.name for each in kept if each.empty_dir and each.empty_dir.medium != "Memory"]),
        tuple([each.name for each in kept if each.host_path]),
        DISPOSABLE_VOLUMES in notes,
        is_starting,
        declines_surge,
        grace,
    )


def _undisrupted_until(pod: Pod, value: str) -> float:
    """When DO_NOT_DISRUPT ends. A duration counts from the pod's start.

    As in Karpenter, an invalid value protects nothing.
    """
    if value.lower() == "true":
        return inf
    try:
        return (parse_timestamp(pod.status.start_time) or inf) + parse_duration(value)
    except InvalidInput:
        return 0.0
