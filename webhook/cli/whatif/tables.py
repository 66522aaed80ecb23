"""The answer of `lose` and `drain`, for a terminal."""

from collections.abc import Sequence

from webhook.cli.output import print_skipped, print_table
from webhook.reports.whatif.answer import Answer, Blocker, LossTotals, Scenario, WorkloadOutcome

_MAX_ROWS = 20
_MAX_IN_FULL = 5
_MAX_NAMES = 3


def print_answer(answer: Answer, verb: str) -> None:
    scenarios = answer.scenarios
    in_full = scenarios
    if len(scenarios) > 1:
        _print_overview(scenarios, verb)
        in_full = _worth_a_look(scenarios)
    for scenario in in_full[:_MAX_IN_FULL]:
        _print_scenario(scenario, verb, is_complete=not (answer.unreadable or answer.skipped))
    if len(in_full) > _MAX_IN_FULL:
        print(f"{len(in_full) - _MAX_IN_FULL} more have findings, which -o json lists.\n")
    for unknown in dict.fromkeys(each for s in scenarios for each in s.not_modelled):
        print(f"Not modelled: {unknown[:300]}.")
    if answer.unreadable:
        print(f"Not read, and so left out: {', '.join(answer.unreadable)}.")
    print_skipped(answer.skipped)
    print("Assumed:", *answer.assumptions, sep="\n  ")


def _worth_a_look(scenarios: Sequence[Scenario]) -> list[Scenario]:
    return [each for each in scenarios if not each.survives or each.totals.down]


def _print_overview(scenarios: Sequence[Scenario], verb: str) -> None:
    if len(scenarios) > _MAX_ROWS:  # What is cut off must be the harmless part.
        scenarios = sorted(scenarios, key=lambda each: each.survives)
    header = [verb, "nodes", "lost", "pending", "down", "recovers"]
    rows: list[list[object]] = [
        [
            each.name,
            len(each.nodes),
            each.totals.lost,
            _pending(each.totals),
            each.totals.down,
            "blocked" if each.blockers else "yes" if each.survives else "no",
            *([_pending(each.stock)] if each.stock else []),
        ]
        for each in scenarios
    ]
    _print_some(header + ["stock pending"] * bool(scenarios[0].stock), rows)


def _print_scenario(scenario: Scenario, verb: str, is_complete: bool) -> None:
    totals, stock = scenario.totals, scenario.stock
    size = f"{_count(len(scenario.nodes), 'node')}, {_count(totals.lost, 'pod')}"
    print(f"{verb} {scenario.name} ({size}): {_verdict(scenario, is_complete)}.")
    if stock and (stock.pending, stock.likely_pending) != (totals.pending, totals.likely_pending):
        print(f"Pending pods: {_pending(totals)} with Ballast, {_pending(stock)} without.")
    elif stock:
        print("Ballast makes no difference to the number of Pending pods.")
    print()
    if shown := [row for row in scenario.workloads if row.kind != "DaemonSet" or not row.recovers]:
        header = ["namespace", "workload", "lost", "serving", "replaced", "pending"]
        _print_some([*header, *["stock"] * bool(stock), "outcome"], list(map(_cells, shown)))
    if scenario.blockers:
        rows = [[b.namespace, _name(b), len(b.pods), b.message] for b in scenario.blockers]
        _print_some(["namespace", "blocker", "pods", "why"], rows)
    _print_remedies([*scenario.blockers, *scenario.workloads])


def _verdict(scenario: Scenario, is_complete: bool) -> str:
    totals, parts = scenario.totals, []
    if scenario.blockers:
        parts.append(_count(len(scenario.blockers), "blocker"))
    if totals.down:
        parts.append(f"{_count(totals.down, 'workload')} down")
    is_sure = all(row.recovers or not row.depends_on_order for row in scenario.workloads)
    if totals.not_recovering:
        verb = "will" if is_sure else "may"
        parts.append(f"{_count(totals.not_recovering, 'workload')} {verb} not recover")
    elif not scenario.blockers:
        parts.append("every workload recovers" + ", as far as could be read" * (not is_complete))
    return ", ".join(parts)


def _cells(row: WorkloadOutcome) -> list[object]:
    stock = [] if row.stock_pending is None else [row.stock_pending]
    counts = f"{row.lost}/{row.replicas}", row.serving, row.replaced, _pending(row), *stock
    return [row.namespace, _name(row), *counts, _outcome(row)]


def _outcome(row: WorkloadOutcome) -> str:
    if row.recovers:
        return "DOWN until replaced" if row.goes_down else "recovers"
    order = " (depends on order)" if row.depends_on_order else ""
    return f"{'DOWN' if row.goes_down else 'short'}: {', '.join(row.reasons)}{order}"


def _print_remedies(findings: Sequence[Blocker | WorkloadOutcome]) -> None:
    subjects: dict[str, dict[str, None]] = {}
    for each in findings:
        if each.remedy or isinstance(each, Blocker) or not each.recovers:
            action = each.remedy.action if each.remedy else "no remedy that was tried is enough"
            subjects.setdefault(action, {})[f"{each.namespace}/{each.name}"] = None
    if not subjects:
        return
    print("Remedies:")
    for action, names in list(subjects.items())[:_MAX_ROWS]:
        more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
        print(f"  {', '.join(list(names)[:_MAX_NAMES])}{more}: {action}")
    if len(subjects) > _MAX_ROWS:
        print(f"  and {len(subjects) - _MAX_ROWS} more, which -o json lists")
    print()


def _print_some(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print_table(header, rows[:_MAX_ROWS])
    if len(rows) > _MAX_ROWS:
        print(f"and {len(rows) - _MAX_ROWS} more, which -o json lists")
    print()


def _pending(counted: LossTotals | WorkloadOutcome) -> str:
    likely, worst = counted.likely_pending, counted.pending
    return str(worst) if likely == worst else f"{likely}-{worst}"


def _name(each: Blocker | WorkloadOutcome) -> str:
    return f"{each.kind.lower()}/{each.name}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
