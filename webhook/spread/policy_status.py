"""Builds the status of a spread policy."""

import msgspec

from webhook.api.names import some_of
from webhook.api.spread_policy import SpreadPolicy, title_of
from webhook.cluster.spread_policies import MAX_TEAM_CANDIDATES, MAX_TEAM_KEYS
from webhook.kube.client import Json
from webhook.kube.status import condition, validity
from webhook.spread.policy_reach import Reach
from webhook.spread.spelling import Mismatch

_MAX_DOMAINS = 100
_MAX_POLICIES = 10


def status_of(
    policy: SpreadPolicy, reach: Reach, mismatch: Mismatch | None, further: list[Json], now: float
) -> Json:
    """The status of one policy. `further` has the conditions that hold for every policy."""
    status: Json = validity(policy.generation, policy.error, now) | {
        "matchedPods": reach.matched,
        "overriddenPods": reach.overridden,
        "workloads": len(reach.groups),
        "domains": dict(reach.domains.most_common(_MAX_DOMAINS)),
        "skew": reach.skew,
    }
    if policy.error:
        return status
    for field, names in (("overriddenBy", reach.overridden_by), ("overrides", reach.overrides)):
        if names:
            status[field] = [title_of(name) for name in sorted(names)[:_MAX_POLICIES]]
    found = condition("DomainsFound", not mismatch, *(mismatch or ("OnNodes", "")), now)
    status["conditions"] += [*further, found]
    if policy.namespace:
        placements = sorted(reach.placements, key=lambda each: each.workload)
        status["placements"] = msgspec.to_builtins(placements)
        status["conditions"].append(condition("Applies", *_applies(policy, reach), now))
        if reach.refused:
            fields = ", ".join(f"rebalance.{each}" for each in sorted(reach.refused))
            message = f"The cluster allows fewer moves than {fields} asks for, so that is ignored."
            status["conditions"].append(
                condition("RebalanceGranted", False, "LimitedByCluster", message, now)
            )
    return status


def _applies(policy: SpreadPolicy, reach: Reach) -> tuple[bool, str, str]:
    """Whether a team's policy governs every pod that it selects, with a reason and a message."""
    if reach.is_untried:
        message = f"A pod is tried on at most {MAX_TEAM_CANDIDATES} of its namespace's policies."
        return False, "TooManyPolicies", message
    if not reach.matched:
        return False, "NoPods", "It selects no pod that Ballast could steer."
    if reach.overridden:
        others = some_of([title_of(name) for name in sorted(reach.overridden_by)])
        share = f"{reach.overridden} of its {reach.matched} pods"
        return False, "Overridden", f"For {share}, {others} applies instead."
    if reach.beyond_limit:
        message = f"A namespace's policies can spread one pod by at most {MAX_TEAM_KEYS} keys."
        return False, "TooManyKeys", message
    if not reach.groups:
        return False, "KeyInNodeSelector", "Its pods' own nodeSelector already names a domain."
    if policy.audit:
        return False, "Audited", "In Audit mode it only records each decision."
    if not any(each.steered for each in reach.placements):
        first = min(reach.placements, key=lambda each: each.workload)
        return False, first.reason, f"Ballast does not steer {first.workload}: {first.message}."
    others = some_of([title_of(name) for name in sorted(reach.overrides)])
    return True, "Governs", f"It applies in place of {others}." if others else ""
