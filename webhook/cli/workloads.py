"""`ballast workloads`: how each workload is spread, and whether Ballast steers it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from webhook.api.names import some_of
from webhook.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, SnapshotFile
from webhook.cli.output import (
    READING,
    Format,
    Output,
    print_data,
    print_skipped,
    print_table,
    progress_bar,
)

if TYPE_CHECKING:
    from webhook.reports.steering import SteeredWorkload

_HEADER = ("workload", "key", "pods by domain", "pending", "skew", "pinned", "steered")
_MAX_DOMAINS, _MAX_NAMES, _MAX_POLICIES = 6, 10, 3
_UNSEEN = {
    "pods": "the pods of other namespaces",
    "configmaps": "Cluster Autoscaler's status",
    "events": "the events of NodePools",
}
_RECORDED = (
    "These answers come from what Ballast has written in this namespace: the status of its "
    "policies, and the notes on its pods."
)


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show how each workload is spread, and whether Ballast chooses the zones of its new pods.

    If Ballast would not pin or move a workload's pods, the command says what would change that. It
    only reads the cluster, and needs nothing installed in it. With -n, you need rights only in that
    namespace.

    Example: ballast workloads -A
    """
    from webhook.api.errors import InvalidInput
    from webhook.api.settings import DEFAULTS
    from webhook.cli.doctor.settings import installed_settings
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import ESSENTIAL, FOR_EVICTION, WATCHED, Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.faults import ignored_policies
    from webhook.reports.lone_budgets import describe_lone_budgets, lone_budgets
    from webhook.reports.recorded_steering import Recorded
    from webhook.reports.steering import FOREIGN_COSTS_FIX, foreign_costs_note, steered_workloads

    client = open_cluster(kubeconfig, context, snapshot_file)
    wanted = None if all_namespaces else namespace or client.namespace
    with progress_bar(READING):
        view = snapshot(client, [*WATCHED, Kind.VALIDATING_WEBHOOKS], or_only=wanted)
        if wanted and view.namespaces.by_name and wanted not in view.namespaces.by_name:
            raise InvalidInput(f"there is no namespace {wanted[:70]!r}; -A looks in all of them")
        settings, caveat = installed_settings(client)
        recorded = Recorded(client, view, wanted) if wanted and ESSENTIAL & {*view.unseen} else None
        workloads = steered_workloads(view, settings or DEFAULTS, wanted, recorded)
    notes = [*filter(None, [_RECORDED if recorded else caveat]), *ignored_policies(view, wanted)]
    skipped = view.skipped.failures
    # Only the advice on budgets needs the validating webhooks.
    unread = [*view.unseen, *sorted(view.autoscalers.refused)]
    kinds = [kind for kind in unread if kind != Kind.VALIDATING_WEBHOOKS]
    if unseen := ", ".join(_UNSEEN.get(kind, kind) for kind in kinds):
        notes.append(f"You may not list {unseen}, so these answers leave them out.")
    if note := foreign_costs_note(view, wanted):
        notes.append(f"{note[0].upper()}{note[1:]}.\n  To change: {FOREIGN_COSTS_FIX}.")
    surging = replace(settings or DEFAULTS, surge_evictions=bool(view.eviction_webhooks))
    if budgets := [] if FOR_EVICTION & {*view.unseen} else lone_budgets(view, surging, wanted):
        notes.append(describe_lone_budgets(budgets))
    if output is not Format.TABLE:
        answer = {"workloads": workloads, "installed": bool(settings), "notes": notes}
        print_data(answer | {"singleReplicaBudgets": budgets, "skipped": skipped}, output)
        return
    if workloads:
        _print(workloads, with_namespace=wanted is None)
    elif not skipped:
        print(f"No workload has pods{f' in {wanted}' if wanted else ''}.")
    if notes:
        print("", *notes, sep="\n")
    print_skipped(skipped)


def _print(workloads: list["SteeredWorkload"], *, with_namespace: bool) -> None:
    rows = [(each.namespace, *row) for each in workloads for row in _rows(each)]
    first = 0 if with_namespace else 1
    print_table(("namespace", *_HEADER)[first:], (row[first:] for row in rows))
    names = [f"{each.namespace}/" * with_namespace + _name(each) for each in workloads]
    named = list(zip(names, workloads, strict=True))
    _print_steps((n, f"{w.reason}: {w.meaning}", w.advice) for n, w in named if not w.steered)
    _print_steps(
        ((n, f"Not moved, {w.move_reason}: {w.move_meaning}", w.move_advice) for n, w in named),
        always_named=True,
    )
    if any(each.advice for each in workloads):
        print("\nA change steers only new pods. To apply it at once, restart the workload.")
    if policies := [each.policy for each in workloads if each.policy]:
        more = f" -o json has all {len(policies):,}." * (len(policies) > _MAX_POLICIES)
        print(f"\nEach of these policies is for one workload. Pass it to `kubectl apply -f`.{more}")
        print(*(f"---\n{each}" for each in policies[:_MAX_POLICIES]), sep="", end="")


def _print_steps(
    steps: Iterable[tuple[str, str, str | None]], *, always_named: bool = False
) -> None:
    """Print each workload's name, cause and step. Workloads with the same step share a line."""
    causes: dict[str, dict[str, list[str]]] = {}
    for name, cause, step in steps:
        if step:
            causes.setdefault(cause, {}).setdefault(step, []).append(name)
    for cause, by_step in causes.items():
        print(f"\n{cause}.")
        for step, names in by_step.items():
            whom = f" {some_of(names, _MAX_NAMES)}" if always_named or len(by_step) > 1 else ""
            print(f"  To change{whom}: {step}.")


def _name(workload: "SteeredWorkload") -> str:
    return f"{workload.kind.lower()}/{workload.name}"


def _rows(workload: "SteeredWorkload") -> Iterator[tuple[object, ...]]:
    """A workload's rows, one for each key that it is spread by."""
    name = _name(workload)
    pinned = f"{workload.pinned}/{workload.placed + workload.pending}"
    steered = "yes" if workload.steered else f"no: {workload.reason}"
    if workload.steered is None:
        steered = f"unknown: {workload.reason}"
    if workload.steered and workload.foreign_costs:
        steered = "not scale-downs"
    for spread in workload.spreads:
        shown = [f"{domain}={pods}" for domain, pods in spread.pods.items()][:_MAX_DOMAINS]
        if more := len(spread.pods) + spread.domains_left_out - len(shown):
            shown.append(f"and {more} more")
        if spread.outside:
            shown.append(f"<none>={spread.outside}")
        skew = "?" if spread.skew is None else str(spread.skew)
        skew += f" (max {spread.max_skew})" if spread.max_skew else ""
        key = spread.key.rpartition("/")[2]
        yield name, key, " ".join(shown) or "none", workload.pending, skew, pinned, steered
    if not workload.spreads:
        yield name, "-", "-", workload.pending, "-", pinned, steered
