"""The answer of `lose` and `drain`, for a terminal."""

from collections.abc import Sequence

from webhook.api.duration import format_duration
from webhook.api.names import some_of
from webhook.cli.output import print_skipped, print_table
from webhook.reports.whatif.answer import (
    Answer,
    Blocker,
    LossTotals,
    RecoveryKind,
    Scenario,
    WorkloadOutcome,
    describe_curable,
)

_MAX_ROWS = 20
_MAX_IN_FULL = 5


def print_answer(answer: Answer, verb: str, all_rows: bool = False) -> None:
    scenarios, most = answer.scenarios, None if all_rows else _MAX_ROWS
    print(answer.installation)
    in_full = scenarios
    if len(scenarios) > 1:
        _print_overview(scenarios, verb, most)
        in_full = [each for each in scenarios if all_rows or _has_findings(each)]
    shown = in_full if all_rows else in_full[:_MAX_IN_FULL]
    for scenario in shown:
        _print_scenario(scenario, verb, not (answer.unreadable or answer.skipped), most)
    if len(in_full) > len(shown):
        print(f"{len(in_full) - len(shown)} more have findings, which --all prints.\n")
    noted = {(n.namespace, _name(n), n.message): None for s in scenarios for n in s.notes}
    if noted:
        _print_some(["namespace", "note", "why"], list(noted), most)
    if answer.waived:
        rows = [[w.namespace, f"{w.kind.lower()}/{w.name}", w.source] for w in answer.waived]
        _print_some(["namespace", "waived", "by"], rows, most)
    for each in answer.invalid:
        print(f"Invalid, so the check fails: {each}.")
    for unknown in dict.fromkeys(each for s in scenarios for each in s.not_modelled):
        is_cut = len(unknown) > 300 and not all_rows
        print(
            f"Not modelled: {unknown[:300] + '... (--all prints the rest)' if is_cut else unknown}."
        )
    if answer.unreadable:
        print(f"Not read, and so left out: {', '.join(answer.unreadable)}.")
    print_skipped(answer.skipped)
    print("Assumed:", *answer.assumptions, sep="\n  ")


def _has_findings(scenario: Scenario) -> bool:
    return bool(not scenario.survives or scenario.totals.down or scenario.new_nodes)


def _print_overview(scenarios: Sequence[Scenario], verb: str, most: int | None) -> None:
    if most and len(scenarios) > most:  # Only harmless scenarios may be cut off.
        scenarios = sorted(scenarios, key=lambda each: each.survives)
    columns: dict[str, list[object]] = {
        verb: [each.name for each in scenarios],
        "nodes": [len(each.nodes) for each in scenarios],
        "lost": [each.totals.lost for each in scenarios],
        "pending": [_pending(each.totals) for each in scenarios],
        "stock": [each.stock and _pending(each.stock) for each in scenarios],
        "with ballast": [each.with_ballast and _pending(each.with_ballast) for each in scenarios],
        "down": [each.totals.down for each in scenarios],
        "failing": [each.totals.failing for each in scenarios],
        "new nodes": [sum(n.count for n in each.new_nodes) or None for each in scenarios],
        "recovery": [_time(each) for each in scenarios],
        "verdict": ["blocked" if s.blockers else _result(s.survives) for s in scenarios],
    }
    _print_columns(columns, most)


def _print_scenario(scenario: Scenario, verb: str, is_complete: bool, most: int | None) -> None:
    totals, stock, steered = scenario.totals, scenario.stock, scenario.with_ballast
    size = f"{_count(len(scenario.nodes), 'node')}, {_count(totals.lost, 'pod')}"
    print(f"{verb} {scenario.name} ({size}): {_verdict(scenario, is_complete)}.")
    if stock and _pending(stock) != _pending(totals):
        print(f"Pending pods: {_pending(totals)} with Ballast, {_pending(stock)} without.")
    if steered and _pending(steered) != _pending(totals):
        pods = f"{_pending(totals)} today, {_pending(steered)} if Ballast enforced everywhere"
        print(f"Pending pods: {pods}. Then {steered.failing} would fail.")
    elif steered or (stock and _pending(stock) == _pending(totals)):
        print("Ballast makes no difference to the number of Pending pods.")
    if scenario.new_nodes:
        print(f"An autoscaler must add up to {', and '.join(map(str, scenario.new_nodes))}.")
    if scenario.recovery_seconds:
        print(f"The last replacement is created within {_time(scenario)}.")
    if curable := describe_curable([scenario]):
        print(f"With --surge-evictions, Ballast would remove {curable}.")
    print(*scenario.caveats, "", sep="\n")
    if shown := [row for row in scenario.workloads if row.is_worth_showing]:
        _print_workloads(shown, most)
    if scenario.blockers:
        rows = [[b.namespace, _name(b), len(b.pods), b.message] for b in scenario.blockers]
        _print_some(["namespace", "blocker", "pods", "why"], rows, most)
    _print_remedies([*scenario.blockers, *scenario.workloads], most)


def _verdict(scenario: Scenario, is_complete: bool) -> str:
    totals, parts = scenario.totals, []
    if scenario.blockers:
        parts.append(_count(len(scenario.blockers), "blocker"))
    if totals.failing:
        verb = "misses its" if totals.failing == 1 else "miss their"
        parts.append(f"{_count(totals.failing, 'workload')} {verb} requirement")
    elif not scenario.blockers:
        caveat = "" if is_complete else ", as far as could be read"
        parts.append(f"every workload meets its requirement{caveat}")
    if needing := totals.needing_nodes:
        parts.append(f"{needing} recover{'s' * (needing == 1)} only if the cloud has capacity")
    if totals.down:
        parts.append(f"{totals.down} {'goes' if totals.down == 1 else 'go'} down")
    return "; ".join(parts)


def _print_workloads(rows: Sequence[WorkloadOutcome], most: int | None) -> None:
    columns: dict[str, list[object]] = {
        "namespace": [row.namespace for row in rows],
        "workload": [_name(row) for row in rows],
        "lost": [f"{row.lost}/{row.replicas}" for row in rows],
        "serving": [row.kept_serving for row in rows],
        "needs": [row.needs for row in rows],
        "pending": [_pending(row) for row in rows],
        "stock": [row.stock_pending for row in rows],
        "with ballast": [row.ballast_pending for row in rows],
        "verdict": [_result(row.passes) for row in rows],
        "outcome": [_outcome(row) for row in rows],
    }
    _print_columns(columns, most)


def _outcome(row: WorkloadOutcome) -> str:
    if row.recovery is RecoveryKind.NEW_NODES:
        return f"{'DOWN, and ' * row.goes_down}recovers if the cloud has capacity"
    if not row.recovers:
        order = " (depends on order)" if row.depends_on_order else ""
        return f"{'DOWN, and ' * row.goes_down}cannot recover: {', '.join(row.reasons)}{order}"
    if row.goes_down:
        return f"DOWN for up to {_time(row)}" if row.recovery_seconds else "DOWN until replaced"
    if row.surges:
        return "its replacement starts first"
    return f"recovers within {_time(row)}" if row.recovery_seconds else "recovers"


def _print_remedies(findings: Sequence[Blocker | WorkloadOutcome], most: int | None) -> None:
    subjects: dict[str, dict[str, None]] = {}
    for each in findings:
        if each.remedy or isinstance(each, Blocker) or not each.passes:
            action = each.remedy.action if each.remedy else "no remedy that was tried is enough"
            subjects.setdefault(action, {})[f"{each.namespace}/{each.name}"] = None
    if not subjects:
        return
    print("Remedies:")
    shown = list(subjects.items())[:most]
    for action, names in shown:
        print(f"  {some_of(list(names)) if most else ', '.join(names)}: {action}")
    if len(subjects) > len(shown):
        print(f"  and {len(subjects) - len(shown)} more, which --all prints")
    print()


def _print_columns(columns: dict[str, list[object]], most: int | None) -> None:
    """Print a table, without the columns that have no value."""
    filled = {name: cells for name, cells in columns.items() if set(cells) != {None}}
    rows = zip(*filled.values(), strict=True)
    _print_some(list(filled), [["-" if c is None else c for c in row] for row in rows], most)


def _print_some(header: Sequence[str], rows: Sequence[Sequence[object]], most: int | None) -> None:
    print_table(header, rows[:most])
    if most and len(rows) > most:
        print(f"and {len(rows) - most} more, which --all prints")
    print()


def _pending(counted: LossTotals | WorkloadOutcome) -> str:
    likely, worst = counted.likely_pending, counted.pending
    return str(worst) if likely == worst else f"{likely}-{worst}"


def _time(each: Scenario | WorkloadOutcome) -> str | None:
    return format_duration(each.recovery_seconds) if each.recovery_seconds else None


def _result(passes: bool) -> str:
    return "passes" if passes else "FAILS"


def _name(each: Blocker | WorkloadOutcome) -> str:
    return f"{each.kind.lower()}/{each.name}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
