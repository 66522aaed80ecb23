"""What `ballast cull --once` prints: each notebook's verdict, and the evidence for it."""

import msgspec

from webhook.api.duration import format_duration
from webhook.cli.notebooks import span
from webhook.cli.output import Format, print_data, print_table, progress
from webhook.culling.check import Outcome
from webhook.culling.evidence import Evidence, Server
from webhook.culling.reasons import State
from webhook.culling.verdict import Verdict


class _Row(msgspec.Struct, rename="camel"):
    namespace: str
    name: str
    verdict: str
    idle_seconds: int | None = None
    seconds_left: int | None = None
    gpus: int = 0
    evidence: str = ""


def print_outcomes(outcomes: list[Outcome], dry_run: bool, output: Format) -> None:
    rows = [_row(outcome, dry_run) for outcome in outcomes]
    if output is not Format.TABLE:
        print_data({"notebooks": rows}, output)
    elif rows:
        print_table(
            ("namespace", "name", "verdict", "idle", "left", "gpus", "evidence"),
            map(_cells, rows),
        )
    stopped = [o.notebook for o in outcomes if o.verdict and o.state is State.STOPPED]
    progress(
        f"Notebooks: {len(rows)}. {'To stop' if dry_run else 'Stopped now'}: {len(stopped)}. "
        f"GPUs {'to free' if dry_run else 'freed'}: {sum(each.gpus for each in stopped)}."
    )


def _cells(row: _Row) -> tuple[object, ...]:
    times = span(row.idle_seconds), span(row.seconds_left)
    return row.namespace, row.name, row.verdict, *times, row.gpus, row.evidence


def _row(outcome: Outcome, dry_run: bool) -> _Row:
    notebook, evidence, verdict, now = outcome
    if evidence is None or verdict is None:
        return _Row(*notebook.ref, "already stopped")
    worked = None if evidence.activity.problem else verdict.clocks.worked
    return _Row(
        *notebook.ref,
        verdict=_describe_verdict(verdict, dry_run),
        idle_seconds=None if worked is None else int(now - worked),
        seconds_left=max(0, round(verdict.deadline.at - now)) if verdict.deadline else None,
        gpus=notebook.gpus,
        evidence=_describe_evidence(evidence, verdict, now),
    )


def _describe_verdict(verdict: Verdict, dry_run: bool) -> str:
    if verdict.deadline and verdict.state is State.STOPPED:
        return f"{'would stop' if dry_run else 'stopped'} ({verdict.deadline.rule})"
    if verdict.deadline and verdict.state is State.WARNED:
        return f"{'would warn' if dry_run else 'warned'} ({verdict.deadline.rule})"
    return f"keep ({verdict.state})"


def _describe_evidence(evidence: Evidence, verdict: Verdict, now: float) -> str:
    activity, usage = evidence
    facts = [str(activity.server)] if activity.server else []
    if activity.server is Server.JUPYTER and not activity.problem:
        facts += [f"kernels {activity.kernels}", f"terminals {activity.terminals}"]
    if activity.busy:
        facts.append("busy")
    elif activity.worked is not None:
        facts.append(f"last work {format_duration(now - activity.worked)} ago")
    if activity.touched is not None:
        facts.append(f"last request {format_duration(now - activity.touched)} ago")
    if usage.millicores is not None:
        facts.append(f"CPU {usage.millicores}m")
    if usage.gpu_percent is not None:
        facts.append(f"GPU {usage.gpu_percent:.0f}%")
    problems = verdict.problems or (activity.problem,)
    return "; ".join(str(part) for part in (", ".join(facts), *problems) if part)
