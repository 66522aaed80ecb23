"""Checks that Ballast can make the moves that it is asked for, and has left none halfway."""

import time
from contextlib import suppress

from webhook.api import annotations
from webhook.api.settings import Mode
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.cli.doctor import probe
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.rights import Right, has_right, user_of
from webhook.kube.client import NotFound
from webhook.kube.resources import MUTATING_WEBHOOKS, SPREAD_POLICIES
from webhook.spread.rebalancing.halts import HOW_TO_GRANT, RIGHTS
from webhook.spread.rebalancing.writes import list_released

# A leader undoes a move at its deadline, unless it is still waiting to evict.
_GRACE = 90.0


def check_rebalancing(ballast: Installation) -> str:
    running = probe.running_settings(ballast)
    is_installed = ballast.find(MUTATING_WEBHOOKS) is not None
    may_move = is_installed and running.mode is Mode.ENFORCE and running.rebalance is not Mode.OFF
    holds_evictions = is_installed and running.mode is Mode.ENFORCE and running.surge_evictions
    released = list_released(ballast.client)
    for pod in released:
        if (
            not (may_move or holds_evictions)
            or time.time() > annotations.read_move(pod).deadline + _GRACE
        ):
            raise Fault(
                f"{pod.namespace}/{pod.name} was left outside its ReplicaSet by a move",
                "run `ballast release`, which ends every move",
            )
    if not is_installed:
        return "Ballast is not installed, and no move was left unfinished"
    if not may_move:
        if running.rebalance is not Mode.ENFORCE and not _some_policy_enforces(ballast):
            return f"no pod is moved in {running.mode} mode with --rebalance {running.rebalance}"
        raise Doubt(
            "moves are asked for, but Ballast's mode or --rebalance rules them out",
            "set Ballast's mode to Enforce, and --rebalance to Audit or Enforce",
        )
    if missing := missing_rights_to_move(ballast):
        raise Fault(
            f"no pod will be moved: {user_of(ballast)} cannot {', '.join(missing)}", HOW_TO_GRANT
        )
    return f"Ballast has the rights to move pods; moves in progress: {len(released)}"


def _some_policy_enforces(ballast: Installation) -> bool:
    with suppress(NotFound):
        policies = map(
            spread_policy_of, ballast.client.list(SPREAD_POLICIES, into=SpreadPolicyObject)
        )
        return any(each.rebalance.mode is Mode.ENFORCE and not each.audit for each in policies)
    return False


def missing_rights_to_move(ballast: Installation) -> list[str]:
    user, missing = user_of(ballast), []
    for verb, resource, part in RIGHTS:
        group, name = (
            resource.api_version.rpartition("/")[0],
            f"{resource.plural}/{part}".rstrip("/"),
        )
        if not has_right(ballast, user, Right("", False, group, name, "", verb)):
            missing.append(f"{verb} {name}")
    return missing
