"""What `ballast cull --once` prints: each notebook's verdict, and the evidence for it."""

import msgspec

from webhook.api.duration import format_duration
from webhook.cli.notebooks import print_notebooks, span
from webhook.cli.output import Format, print_data, progress
from webhook.culling.check import CheckResult
from webhook.culling.evidence import Evidence, Server
from webhook.culling.reasons import State
from webhook.culling.verdict import CullVerdict


class _VerdictRow(msgspec.Struct, rename="camel"):
    namespace: str
    name: str
    verdict: str
    idle_seconds: int | None = None
    seconds_left: int | None = None
    gpus: int = 0
    evidence: str = ""
    kind: str = ""


def print_results(results: list[CheckResult], dry_run: bool, output: Format) -> None:
    rows = [_row(result, dry_run) for result in results]
    if output is not Format.TABLE:
        print_data({"notebooks": rows}, output)
    elif rows:
        header = ("namespace", "name", "verdict", "idle", "left", "gpus", "evidence")
        print_notebooks(header, [_cells(row) for row in rows], [row.kind for row in rows])
    stopped = [r.notebook for r in results if r.verdict and r.state is State.STOPPED]
    warned = [r.notebook for r in results if r.state is State.WARNED]
    progress(
        f"Notebooks: {len(rows)}. {'To stop' if dry_run else 'Stopped now'}: {len(stopped)}. "
        f"GPUs {'to free' if dry_run else 'freed'}: {sum(each.gpus for each in stopped)}. "
        f"{'To warn first' if dry_run else 'Warned'}: {len(warned)}. "
        f"GPUs that they hold: {sum(each.gpus for each in warned)}."
    )


def _cells(row: _VerdictRow) -> tuple[object, ...]:
    times = span(row.idle_seconds), span(row.seconds_left)
    return row.namespace, row.name, row.verdict, *times, row.gpus, row.evidence


def _row(result: CheckResult, dry_run: bool) -> _VerdictRow:
    notebook, evidence, verdict, now = result
    namespace, name, kind = notebook.ref
    if evidence is None or verdict is None:
        return _VerdictRow(namespace, name, "already stopped", kind=kind)
    worked = None if evidence.activity.problem else verdict.clocks.worked
    return _VerdictRow(
        namespace,
        name,
        kind=kind,
        verdict=_describe_verdict(verdict, dry_run),
        idle_seconds=None if worked is None else int(now - worked),
        seconds_left=max(0, round(verdict.stop_at - now)) if verdict.stop_at else None,
        gpus=notebook.gpus,
        evidence=_describe_evidence(evidence, verdict, now, dry_run),
    )


def _describe_verdict(verdict: CullVerdict, dry_run: bool) -> str:
    if verdict.deadline and verdict.state is State.STOPPED:
        return f"{'would stop' if dry_run else 'stopped'} ({verdict.deadline.rule})"
    if verdict.deadline and verdict.state is State.WARNED:
        return f"{'would warn' if dry_run else 'warned'} ({verdict.deadline.rule})"
    return f"keep ({verdict.state})"


def _describe_evidence(evidence: Evidence, verdict: CullVerdict, now: float, dry_run: bool) -> str:
    activity, usage = evidence
    facts = [str(activity.server)] if activity.server else []
    if activity.server is Server.WEB_APP:
        facts.append("as the platform reports")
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
    if activity.millicores:
        facts.append(f"CPU {activity.millicores}m by its own count")
    if usage.gpu_percent is not None:
        facts.append(f"GPU {usage.gpu_percent:.0f}%")
    if dry_run and activity.idle_kernels and verdict.state in (State.WARNED, State.STOPPED):
        facts.append("kernels are asked before a real stop")
    problems = verdict.problems or (activity.problem,)
    return "; ".join(str(part) for part in (", ".join(facts), *problems) if part)
