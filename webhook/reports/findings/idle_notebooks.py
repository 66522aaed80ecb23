"""The notebooks that are idle, and whether Ballast's culler is dealing with them."""

from collections.abc import Sequence

from webhook.api.duration import format_in_minutes
from webhook.cluster.view import ClusterView
from webhook.culling.reasons import State
from webhook.culling.roster import Roster
from webhook.culling.summary import UNCHECKED, Summary, summarize
from webhook.kube.isolation import ObjectName
from webhook.reports.findings import manifests
from webhook.reports.findings.finding import MAX_CASES, Case, Opportunity, OpportunityKind, counted

_IDLE_AFTER = 3600  # Anything shorter is a meeting or a lunch.
# A stop waits for the culler's next check, which comes once a minute by default.
_MISSED_AFTER = 600
_HOW_IT_WORKS = (
    "The culler checks each server itself, and records a warning before it stops one. "
    "The owner is told only if NOTIFY_WEBHOOK_URL is set."
)


def summaries_of(roster: Roster, view: ClusterView) -> list[Summary]:
    """A notebook that cannot be read is left out, and is added to `view.skipped`."""
    for watch in roster.watches.values():
        view.skipped.include(watch.unreadable)
    summaries = []
    for notebook in roster.notebooks():
        namespace, name, kind = notebook.ref
        with view.skipped.confine(ObjectName(kind, namespace, name)):
            summaries.append(summarize(notebook, view.clock()))
    return summaries


def idle_notebooks(view: ClusterView, notebooks: Sequence[Summary]) -> Opportunity | None:
    idle = [e for e in notebooks if e.may_be_culled and (e.idle_seconds or 0) >= _IDLE_AFTER]
    if not idle:
        return None
    idle.sort(key=lambda each: (-each.gpus, -(each.idle_seconds or 0)))
    gain = f"{counted(sum(each.gpus for each in idle), 'GPU')} held idle for an hour or more."
    if any(map(_was_judged, notebooks)):
        policy, advice = "", _progress_of_culler(idle)
    else:
        due = [each for each in idle if (each.idle_seconds or 0) >= _limit_if_applied(each)]
        gpus = counted(sum(each.gpus for each in due), "GPU")
        gain += f" Past the suggested limits: {counted(len(due), 'notebook')}, with {gpus}."
        first = "Install Ballast first."
        if view.spread_webhooks or manifests.find_culler(view):
            first = "Ballast is installed, but culling is off or is a dry run."
        policy, advice = manifests.culler_settings(view), f"{first} {_HOW_IT_WORKS}"
    title, cases = counted(len(idle), "idle notebook"), [_case(e) for e in idle[:MAX_CASES]]
    return Opportunity(
        OpportunityKind.IDLE_NOTEBOOKS, len(idle), title, gain, cases, policy, advice
    )


def _was_judged(notebook: Summary) -> bool:
    """Whether the culler has recorded a verdict. The other states also arise with no culler."""
    has_verdict = notebook.state not in (UNCHECKED, State.EXEMPT, State.STOPPED)
    return has_verdict or notebook.overdue_seconds is not None


def _limit_if_applied(notebook: Summary) -> int:
    return notebook.own_limit_seconds or manifests.idle_limit(notebook.gpus)


def _progress_of_culler(idle: list[Summary]) -> str:
    if missed := sum((each.overdue_seconds or 0) > _MISSED_AFTER for each in idle):
        return (
            f"Ballast's culler has missed the stop time of {counted(missed, 'notebook')}. "
            "Check that the culler is running, and that it is not a dry run."
        )
    advice = "Ballast's culler is at work, and stops a notebook when its time runs out."
    if unjudged := sum(not _was_judged(each) for each in idle):
        advice += f" It has not judged {unjudged:,} of these, so check which notebooks it selects."
    return advice


def _case(notebook: Summary) -> Case:
    fact = (
        f"idle for {format_in_minutes(notebook.idle_seconds or 0)}, {counted(notebook.gpus, 'GPU')}"
    )
    if notebook.seconds_left is not None:
        fact += f"; stops in {format_in_minutes(notebook.seconds_left)}"
    elif notebook.overdue_seconds is not None:
        fact += f"; was due to stop {format_in_minutes(notebook.overdue_seconds)} ago"
    return Case(notebook.kind, notebook.full_name, fact)
