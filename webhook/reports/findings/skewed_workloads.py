"""The workloads whose pods are unevenly spread, and which of them Ballast could even out."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.api.selectors import ZONE
from webhook.api.settings import DEFAULTS, Mode, Settings
from webhook.api.spread_policy import SpreadPolicy, title_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.findings import manifests
from webhook.reports.findings.finding import MAX_CASES, Case, Opportunity, OpportunityKind, counted
from webhook.reports.installation import installation_of
from webhook.reports.workloads import RunningWorkload, Spread, Surveyed, even_share
from webhook.spread.deciding import decide_again
from webhook.spread.decisions import Reason
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.workloads import replicas_of
from webhook.spread.steering import steering_of

# It stands in for the policy that would be offered. Its name sorts after that of any real policy.
_SUGGESTED = SpreadPolicy("~suggested", ZONE)


class _Skewed(NamedTuple):
    workload: RunningWorkload
    samples: list[PodRecord]
    spread: Spread
    obstacle: str  # Why a new policy would not help. Empty if it would.
    gets_pins: bool  # Its new pods are pinned, or would be under the policy that is offered.
    why_not_moved: str = ""  # Why rebalancing would never move its running pods.
    is_rebalanced: bool = False  # Rebalancing is already enforced for it.


def skewed_workloads(view: ClusterView, workloads: Sequence[Surveyed]) -> Opportunity | None:
    skewed, view, with_policy = [], view.fork(), view.fork()
    with_policy.spread_policies.set(_SUGGESTED.name, _SUGGESTED)
    installed = installation_of(view).settings
    for surveyed in workloads:
        if spread := next((each for each in surveyed.workload.spreads if each.skewed), None):
            with view.skipped.confine(surveyed.workload.object_name):
                fork = view if spread.max_skew else with_policy
                skewed.append(_examine(fork, surveyed, spread, installed))
    if not skewed:
        return None
    helped = [each for each in skewed if not each.obstacle]
    offered = (manifests.spread_policy(view, *each[:3]) for each in helped[:MAX_CASES])
    return Opportunity(
        OpportunityKind.SKEWED_WORKLOADS,
        len(skewed),
        counted(len(skewed), "skewed workload"),
        _gain([each.spread for each in helped], len(skewed)),
        [_case(each) for each in skewed[:MAX_CASES]],
        "---\n".join(filter(None, offered)),
        _advice(skewed),
    )


def _examine(
    fork: ClusterView, surveyed: Surveyed, spread: Spread, installed: Settings | None
) -> _Skewed:
    found, pod = _Skewed(*surveyed, spread, *_obstacle(fork, surveyed, spread)), surveyed.samples[0]
    if not found.gets_pins:
        return found
    workload = pod.identity.owner and replicas_of(fork, pod.namespace, pod.identity.owner)
    if not workload:
        return found._replace(why_not_moved="its pods have no controller")
    settings = installed or DEFAULTS
    terms = workload.terms(settings)
    reason = (
        eligibility.why_never(fork, workload, settings)
        or eligibility.why_pod_is_skipped(fork, pod)
        or (None if terms.evict_first else eligibility.why_no_surge(fork, workload))
    )
    is_rebalanced = installed is not None and terms.mode is Mode.ENFORCE
    return found._replace(why_not_moved=str(reason or ""), is_rebalanced=is_rebalanced)


def _gain(helped: list[Spread], skewed: int) -> str:
    if not helped:
        return "A new policy would not help."
    some = "each" if len(helped) == skewed else f"{len(helped):,} of them"
    gain = f"Ballast could even out {some}."
    if by_zone := [list(spread.pods.values()) for spread in helped if spread.key == ZONE]:
        now, even = sum(map(max, by_zone)), sum(map(even_share, by_zone))
        gain += (
            f" Losing the largest zone of each would then cost {counted(even, 'pod')}, not {now:,}."
        )
    return gain


def _advice(skewed: list[_Skewed]) -> str:
    pinned = [each for each in skewed if each.gets_pins]
    if not pinned:
        return "Ballast cannot even out these workloads until the cause beside each is removed."
    advice = "A workload whose pods Ballast pins evens out when it next rolls out or scales."
    movable = [each for each in pinned if not each.why_not_moved]
    if not movable:
        return f"{advice} Rebalancing would move none of these pods."
    if enforced := sum(each.is_rebalanced for each in movable):
        advice += f" Rebalancing is already on for {counted(enforced, 'workload')} here."
    if rest := len(movable) - enforced:
        advice += f" With --rebalance Enforce, {counted(rest, 'workload')} could even out sooner."
    return f"{advice} `ballast whatif rebalance` lists the moves."


def _case(skewed: _Skewed) -> Case:
    workload, spread = skewed.workload, skewed.spread
    counts = sorted(spread.pods.values(), reverse=True)
    shown = "/".join(map(str, counts[:6])) + ("/…" if counts[6:] else "")
    key = "zone" if spread.key == ZONE else spread.key
    facts = (
        f"{shown} by {key}" + f", and {spread.outside} in no {key}" * bool(spread.outside),
        skewed.obstacle,
        skewed.why_not_moved and f"rebalancing would not move it: {skewed.why_not_moved}",
    )
    name = f"{workload.namespace}/{workload.name}"
    return Case(workload.kind, name, "; ".join(filter(None, facts)))


def _obstacle(view: ClusterView, surveyed: Surveyed, spread: Spread) -> tuple[str, bool]:
    """The `obstacle` and `gets_pins` of a workload, by the webhook's own logic."""
    sample = surveyed.samples[0]
    steering, decision = steering_of(view, sample), decide_again(view, sample)
    domain = dict(decision.steered_to).get(spread.key)
    if steering.reason is Reason.NOT_SELECTED:
        return "Ballast leaves this namespace alone", False
    if not steering.steered or steering.reason is Reason.VOLUME:
        why = steering.reason.meaning
    elif domain is None:
        why = f"its pods are pinned, but not by {spread.key}"
    elif spread.pods.get(domain) == max(spread.pods.values()) and not spread.policy:
        why = "no emptier domain has room for its pods"
    elif spread.policy:
        is_recorded = any(rule.audited for rule in decision.rules if rule.key == spread.key)
        does = "only audits it" if is_recorded else "covers it already"
        return f"{title_of(spread.policy)} {does}", not is_recorded
    elif manifests.lasting_labels(surveyed.samples):
        return "", True
    else:
        why = "its pods share no label for a policy to select"
    return f"{title_of(spread.policy)} selects it, but {why}" if spread.policy else why, False
